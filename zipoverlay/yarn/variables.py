"""Variables in Yarn's settings: `${NAME}` in a value, and files such as `.env.yarn`."""

import re
from collections.abc import Mapping

from zipoverlay.errors import ZipOverlayError

_TOKEN = re.compile(
    r"\\(?P<escaped>[\\$}])|\$\{(?P<name>\w+)(?P<operator>:?-|(?=\}))|(?P<malformed>\$\{)|.",
    re.ASCII | re.DOTALL,
)
# The grammar of npm's dotenv. python-dotenv knows neither backticks nor `NAME: value`, and gives
# backslashes another meaning.
_ASSIGNMENT = re.compile(
    r"""^[^\S\n]* (?:export\s+)? (?P<name>[A-Za-z0-9_.-]+) (?:\s*=|:\s)
    (?P<value> \s* (?P<quote>["'`]) (?:\\(?P=quote)|(?!(?P=quote))[\s\S])* (?P=quote) | [^\#\n]* )
    [^\S\n]* (?:\#.*)? $""",
    re.MULTILINE | re.VERBOSE,
)
_QUOTED = re.compile(r"""\A(["'`])(.*)\1\Z""", re.DOTALL)


def expand(text: str, environment: Mapping[str, str], where: str) -> str:
    """Replace `${NAME}`, `${NAME-default}` and `${NAME:-default}`. Defaults may be nested.

    `where` names the text in a message.
    """
    parts = []
    in_use: list[bool] = []  # For each open brace, whether its default is the result.
    for token in _TOKEN.finditer(text):
        part = token["escaped"] or token[0]
        is_shown = all(in_use)
        if name := token["name"]:
            value, operator = environment.get(name), token["operator"]
            if value is None and not operator and is_shown:
                raise ZipOverlayError(f"{where} needs ${name}; set it")
            in_use.append(value is None or (not value and operator == ":-"))
            part = value or ""
        elif token["malformed"] and is_shown:
            raise ZipOverlayError(f"{where} has a `${{` that starts no variable; correct it")
        elif token[0] == "}" and in_use:
            in_use.pop()
            continue
        if is_shown:
            parts.append(part)
    if in_use:
        raise ZipOverlayError(f"{where} has a `${{` that is never closed; correct it")
    return "".join(parts)


def parse_dotenv(data: bytes) -> dict[str, str]:
    """The variables in an environment file, not yet expanded. Other lines are passed over."""
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))
    variables = {}
    for line in _ASSIGNMENT.finditer(text):
        value = line["value"].strip()
        if value.startswith('"'):
            value = value.replace("\\n", "\n").replace("\\r", "\r")
        variables[line["name"]] = _QUOTED.sub(r"\2", value)
    return variables
