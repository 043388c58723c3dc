"""Editing a .yarnrc.yml: its `plugins` list and its plain settings, and no other byte."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.syml import parse_mapping

_KEY = "plugins"
_BOM = "\ufeff"
_NEWLINE = re.compile(r"\r\n|\n|\r")
_COMMA = re.compile(r"\s*, ?")
_DOCUMENT_END = re.compile(r"(?:\r\n|\n|\r)(?:\.\.\.(?:\s.*)?)?\Z", re.DOTALL)


class RcFile:
    """A file that does not exist reads as an empty one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            data = path.read_bytes() if path.exists() else b""
            text = data.decode()
        except OSError as error:
            raise ZipOverlayError(f"cannot read {path} ({error.strerror})") from error
        except UnicodeError as error:
            raise ZipOverlayError(f"{path} is not in UTF-8; save it as UTF-8") from error
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._text = text.removeprefix(_BOM)
        #: Whether it had the key `plugins`, if only with nothing after it.
        self.had_list = _KEY in self._settings()

    def encode(self) -> bytes:
        return (self._bom + self._text).encode()

    def has(self, plugin: str) -> bool:
        return plugin in self._settings().get(_KEY, ())

    def add(self, plugin: str) -> None:
        """`plugin` is a path that needs no quoting. It goes first, and a new list goes last."""
        if not self.has(plugin):
            plugins = [plugin, *self._settings().get(_KEY, ())]
            self._accept(self._with(plugin), _KEY, plugins, f"add `- path: {plugin}` to `{_KEY}`")

    def remove(self, plugin: str, *, and_list: bool) -> None:
        """With `and_list`, a list that is then empty goes too."""
        while plugin in (plugins := self._settings().get(_KEY, ())):
            del plugins[index := plugins.index(plugin)]
            start, end = self._extent(index, and_list=and_list and not plugins)
            text = self._text[:start] + self._text[end:]
            self._accept(text, _KEY, plugins, f"remove {plugin} from `{_KEY}`")

    def set(self, name: str, value: str) -> None:
        """`value` needs no quoting. A new setting goes first."""
        text, root = self._text, self._root()
        _, old = _find(root, name)
        if old is not None:
            text = text[: _start(old)] + value + text[_end(old) :]
        elif root is not None and root.flow_style:
            at = text.index("{", _start(root)) + 1
            text = f"{text[:at]}{name}: {value}{', ' * bool(root.value)}{text[at:]}"
        else:
            at = _start(root) if root else len(text)
            indent = " " * self._column(at)
            text = f"{text[:at]}{name}: {value}{self._newline(at)}{indent}{text[at:]}"
        self._accept(text, name, value, f"set `{name}: {value}`")

    def _with(self, plugin: str) -> str:
        text, root = self._text, self._root()
        key, value = _find(root)
        item, inline = f"- path: {plugin}", f"{{path: {plugin}}}"
        if isinstance(value, yaml.SequenceNode) and value.flow_style:
            at, new = text.index("[", _start(value)) + 1, inline + ", " * bool(value.value)
        elif isinstance(value, yaml.SequenceNode):
            at = text.rindex("-", 0, _start(value.value[0]))
            new = item + self._newline(at) + " " * self._column(at)
        elif key is not None:
            at = self._line_end(_end(key))
            new = f"{self._newline(at)}{' ' * key.start_mark.column}  {item}"
        elif root is not None and root.flow_style:
            at = text.index("{", _start(root)) + 1
            new = f"{_KEY}: [{inline}]" + ", " * bool(root.value)
        else:
            indent = " " * root.start_mark.column if root else ""
            at = ending.start() if (ending := _DOCUMENT_END.search(text)) else len(text)
            newline = self._newline(at)
            new = f"{indent}{_KEY}:{newline}{indent}  {item}"
            new = newline + new if text else new + newline
        return text[:at] + new + text[at:]

    def _extent(self, index: int, *, and_list: bool) -> tuple[int, int]:
        """The text of one entry, with what `_with` would have put around it."""
        text, root = self._text, self._root()
        key, value = _find(root)
        assert root is not None and key is not None and value is not None
        item = value.value[index]
        first, last = (key, value) if and_list else (item, item)
        if root.flow_style if and_list else value.flow_style:
            comma = _COMMA.match(text, _end(last))
            return _start(first), comma.end() if comma else _end(last)

        start = _start(key) if and_list else text.rindex("-", 0, _start(item))
        start, end = start - self._column(start), self._line_end(_end(last))
        if newline := _NEWLINE.match(text, end):
            return start, newline.end()
        return max(0, start - len(self._newline(end))), end

    def _accept(self, text: str, name: str, value: object, by_hand: str) -> None:
        """Take `text` if it changes just that setting. Anchors and tags could make it mean more."""
        expected = {_KEY: [], **self._settings(), name: value}
        self._text = text
        with suppress(ZipOverlayError):
            if {_KEY: [], **self._settings()} == expected:
                return
        raise ZipOverlayError(f"cannot edit {self.path} safely; {by_hand} yourself, and try again")

    def _settings(self) -> dict[str, Any]:
        """With only the path of each plugin."""
        settings = parse_mapping(self._text.encode(), self.path, remedy="correct it")
        if not isinstance(plugins := settings.get(_KEY) or [], list):
            raise ZipOverlayError(f"`{_KEY}` in {self.path} is not a list; correct it")
        paths = [each.get("path") if isinstance(each, dict) else each for each in plugins]
        return settings | {_KEY: paths} if _KEY in settings else settings

    def _root(self) -> yaml.MappingNode | None:
        root = yaml.compose(self._text, yaml.BaseLoader)
        return root if isinstance(root, yaml.MappingNode) else None

    def _newline(self, at: int) -> str:
        """What ends the line at `at`, or else the line before. A file may mix line ends."""
        following = _NEWLINE.search(self._text, at)
        return following[0] if following else ["\n", *_NEWLINE.findall(self._text)][-1]

    def _column(self, at: int) -> int:
        return at - max(self._text.rfind("\n", 0, at), self._text.rfind("\r", 0, at)) - 1

    def _line_end(self, at: int) -> int:
        return found.start() if (found := _NEWLINE.search(self._text, at)) else len(self._text)


def _find(root: yaml.MappingNode | None, name: str = _KEY) -> tuple[Any, Any]:
    """The nodes of a key and of its value, or None twice."""
    return next(((k, v) for k, v in (root.value if root else ()) if k.value == name), (None, None))


def _start(node: yaml.Node) -> int:
    return int(node.start_mark.index)


def _end(node: yaml.Node) -> int:
    """A block's own mark lies past the comments that follow it."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
