"""YAML as Yarn reads it: every scalar is a string, so the version `1.10` is not the number 1.1."""

from pathlib import Path
from typing import Any

from zipoverlay.errors import ZipOverlayError


def parse_mapping(data: bytes, path: Path, *, remedy: str) -> dict[str, Any]:
    """The mapping in `data`. `path` and `remedy` go into the message if there is none."""
    import yaml  # Slow to import, and an install needs none.

    try:
        document = yaml.load(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ZipOverlayError(
            f"{path} has a control character or invalid UTF-8 near line {line}; {remedy}"
        ) from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ZipOverlayError(f"{path} is not valid YAML{where}; {remedy}") from error
    except RecursionError:
        raise ZipOverlayError(f"{path} is nested too deeply; {remedy}") from None
    if not document:
        return {}
    if not isinstance(document, dict):
        raise ZipOverlayError(f"{path} is not a YAML mapping; {remedy}")
    return document
