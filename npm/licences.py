"""The licences of what the program bundles, from the records of conda and pip."""

import json
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_LICENCE_NAMES = ("LICEN", "COPYING", "NOTICE")


class Component(NamedTuple):
    name: str
    version: str
    licence: str
    texts: list[Path]
    files: set[Path]


def write_licences(sources: Iterable[Path], folder: Path) -> None:
    """A text file in `folder` for each package that one of `sources` comes from, and an index."""
    bundled = {path.resolve() for path in sources}
    lines = [
        "# Bundled software",
        "",
        "Each part is taken from the package of that name and version on conda-forge or PyPI,",
        "which also leads to its source. The shared libraries are separate files in",
        "`bin/_internal`, and can be replaced.",
        "",
        "| Part | Version | Licence |",
        "|---|---|---|",
    ]
    folder.mkdir()
    # conda comes last, and so speaks for a package that both have a record of.
    parts = {each.name.lower(): each for each in (*_wheels(), *_conda()) if each.files & bundled}
    del parts["zipoverlay"]
    for name, part in sorted(parts.items()):
        if not part.texts:
            raise SystemExit(f"package: {name} is bundled, and has no licence file")
        texts = [f"== {path.name}\n\n".encode() + path.read_bytes() for path in sorted(part.texts)]
        (folder / f"{name}.txt").write_bytes(b"\n\n".join(texts))
        lines.append(f"| [{name}]({name}.txt) | {part.version} | {part.licence} |")
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _conda() -> Iterator[Component]:
    for path in Path(sys.prefix, "conda-meta").glob("*.json"):
        record = json.loads(path.read_bytes())
        texts = Path(record["extracted_package_dir"], "info", "licenses").rglob("*")
        yield Component(
            record["name"],
            record["version"],
            record["license"],
            [text for text in texts if text.is_file()],
            {Path(sys.prefix, file).resolve() for file in record["files"]},
        )


def _wheels() -> Iterator[Component]:
    for wheel in metadata.distributions():
        files = {Path(file.locate()).resolve() for file in wheel.files or ()}
        fields = wheel.metadata.json
        named = str(fields.get("license_expression") or fields.get("license") or "")
        yield Component(
            wheel.name,
            wheel.version,
            named if 0 < len(named) < 80 else "see the text",
            [file for file in files if file.name.upper().startswith(_LICENCE_NAMES)],
            files,
        )
