import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.packagejson import PackageJson


def opened(tmp_path, data):
    (tmp_path / "package.json").write_bytes(data)
    return PackageJson(tmp_path / "package.json")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b'{"s":{"k":"old","z":1.0}}', b'{"s":{"k":"v","z":1.0}}'),
        (b'{"s":{"a":"b"}}', b'{"s":{"a":"b","k":"v"}}'),
        (b'{ "a": 1 }', b'{ "a": 1, "s": { "k": "v" } }'),
        (b"{}\n", b'{"s": {"k": "v"}}\n'),
        (b'{\n  "s": {}\n}\n', b'{\n  "s": {\n    "k": "v"\n  }\n}\n'),
        (b'{\n  "s": null\n}', b'{\n  "s": {\n    "k": "v"\n  }\n}'),
        (
            b'\xef\xbb\xbf{\r\n\t"a" : "\\u00e9\\/\xe9"\r\n}\r\n\r\n',
            b'\xef\xbb\xbf{\r\n\t"a" : "\\u00e9\\/\xe9",\r\n'
            b'\t"s" : {\r\n\t\t"k" : "v"\r\n\t}\r\n}\r\n\r\n',
        ),
        (
            b'{"x": {"s": {"k": "}"}}, "s": {"k": "1"}, "s": {"k": "2", "\\u006b": "3"}}',
            b'{"x": {"s": {"k": "}"}}, "s": {"k": "1"}, "s": {"k": "2", "\\u006b": "v"}}',
        ),
        (b'{"s": {"k": "\\u0076"}}', b'{"s": {"k": "\\u0076"}}'),
    ],
)
def test_only_the_value_changes(tmp_path, before, after):
    file = opened(tmp_path, before)
    file.set("s", "k", "v")
    assert (file.encode(), file.changed) == (after, after != before)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b'{\n"a": 1,\n}', "line [23]"),
        pytest.param(b'{\n"a": ' + b"[" * 5000, "line 2", id="deep and cut short"),
        (b"[]", "not a JSON object"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_yarn_cannot_read_is_refused(tmp_path, data, problem):
    with pytest.raises(ZipOverlayError, match=problem):
        opened(tmp_path, data)


@pytest.mark.parametrize(
    "value",
    [b"[" * 5000 + b"]" * 5000, b'{"]\\"}":' * 5000 + b"1" + b"}" * 5000, b"9" * 5000],
    ids=["lists", "objects", "digits"],
)
def test_values_that_node_reads_and_python_does_not_are_kept(tmp_path, value):
    file = opened(tmp_path, b'{"x":%b,"s":{"k":%b},"z":"[["}' % (value, value))
    file.set("s", "k", "v")
    assert file.get("z") == "[["
    assert file.encode() == b'{"x":%b,"s":{"k":"v"},"z":"[["}' % value
