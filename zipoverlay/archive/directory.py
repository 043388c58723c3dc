"""Parsing the central directory into a tree of names that are safe to show."""

import struct
from zlib import crc32

from zipoverlay import system
from zipoverlay.archive import format, limits
from zipoverlay.archive.attributes import marks_folder
from zipoverlay.archive.faults import damaged, too_big
from zipoverlay.archive.format import IMPLIED, RECORD, RECORD_SIGNATURE_NUMBER, Entry, Record

_NO_NAMES = frozenset((b"", b".", b".."))
_BACKSLASH = ord("\\")
_UNICODE_PATH_VERSION = b"\1"


class Listing:
    """The names in `records`, whose payloads all lie within `payload_room` bytes."""

    def __init__(self, records: bytes, payload_room: int) -> None:
        self.directories: dict[bytes, dict[bytes, Entry]] = {b"": {}}
        self.folders: dict[bytes, Entry] = {}
        self.subdirectories: dict[bytes, list[bytes]] = {}
        self._folder_path_bytes = 0

        # The count in the end record can lie, and wraps at 65,536 in zips without zip64.
        may_be_too_many = len(records) > limits.MAX_ENTRIES * RECORD.size
        if may_be_too_many and records.count(format.RECORD_SIGNATURE) > limits.MAX_ENTRIES:
            raise too_big(f"the zip is over the limit of {limits.MAX_ENTRIES:,} entries")
        try:
            packed, inflated = self._add_all(records)
        except struct.error:
            raise damaged("the central directory is cut short") from None
        if inflated > limits.MAX_INFLATED_BYTES:
            gibibytes = limits.MAX_INFLATED_BYTES >> 30
            raise too_big(f"the zip's content is over the limit of {gibibytes} GiB")
        if packed > payload_room:
            raise damaged("the entries overlap or claim more bytes than the zip holds")

        # Directories are named last so that each wins over a file or symlink of the same name.
        for path, entry in self.folders.items():
            parent, _, name = path.rpartition(b"/")
            self.directories[parent][name] = entry
            self.subdirectories.setdefault(parent, []).append(name)

    def _add_all(self, records: bytes) -> tuple[int, int]:
        """Adds every record, and returns the sums of their packed and inflated sizes."""
        # This loop is most of the time it takes to open a zip, hence the locals. It adds a plainly
        # named file in a known directory itself, and leaves all else to `_add`.
        unpack = format.RECORD_FOR_LISTING.unpack_from
        find_directory = self.directories.get
        header_size, longest_name = RECORD.size, limits.MAX_NAME_BYTES
        entry = packed_sum = size_sum = 0
        end = len(records)
        while entry < end:
            signature, packed, size, name_length, has_more = unpack(records, entry)
            if signature != RECORD_SIGNATURE_NUMBER:
                if _is_signed_ending(records[entry:]):
                    break
                raise damaged("the central directory is damaged")
            name_at = entry + header_size
            following = name_at + name_length
            path = records[name_at:following]
            parent, _, name = path.rpartition(b"/")
            names = find_directory(parent)
            if (
                names is not None
                and size
                and not has_more
                and name_length <= longest_name
                and name not in _NO_NAMES
                and path.isascii()
                and _BACKSLASH not in path
                and 0 not in path
            ):
                names[name] = entry
            else:
                record = Record(records, entry)
                self._add(record, entry)
                packed, size, following = record.packed_size, record.size, record.end
            packed_sum += packed
            size_sum += size
            entry = following
        if entry > end:
            raise damaged("the central directory is cut short")
        return packed_sum, size_sum

    def _add(self, record: Record, entry: Entry) -> None:
        name = decode_name(record)
        if len(name) > limits.MAX_PATH_BYTES:
            raise too_big(f"a path is over the limit of {limits.MAX_PATH_BYTES:,} bytes")
        path = _safe_path(name)
        if not path:
            return
        if name.endswith((b"/", b"/.")) or (
            not record.size and marks_folder(record.host, record.attributes)
        ):
            self._directory(path)
            self.folders[path] = entry
        else:
            parent, _, leaf = path.rpartition(b"/")
            self._directory(parent)[leaf] = entry

    def _directory(self, path: bytes) -> dict[bytes, Entry]:
        """The names in `path`, which is implied, along with its ancestors, if it is new."""
        missing = path
        while missing not in self.directories:
            self._imply(missing)
            missing = missing.rpartition(b"/")[0]
        return self.directories[path]

    def _imply(self, path: bytes) -> None:
        self._folder_path_bytes += len(path)
        if path.count(b"/") >= limits.MAX_DEPTH:
            raise too_big(f"directories nest deeper than the limit of {limits.MAX_DEPTH}")
        if len(self.folders) >= limits.MAX_FOLDERS:
            raise too_big(f"the zip is over the limit of {limits.MAX_FOLDERS:,} directories")
        if self._folder_path_bytes > limits.MAX_FOLDER_PATH_BYTES:
            mebibytes = limits.MAX_FOLDER_PATH_BYTES >> 20
            raise too_big(f"the directories' paths together are over the limit of {mebibytes} MiB")
        self.directories[path] = {}
        self.folders[path] = IMPLIED


def decode_name(record: Record) -> bytes:
    """The record's name with `/` between its parts, in UTF-8 wherever its encoding is known."""
    name = _unicode_path(record) or record.name
    is_unix = record.host in format.UNIX_HOSTS
    may_be_bytes = system.HAS_BYTE_NAMES and (is_unix or record.flags & format.FLAG_UTF8)
    if not may_be_bytes and not system.is_utf8(name):
        name = name.decode("cp437").encode()
    return name if is_unix else name.replace(b"\\", b"/")


def _safe_path(name: bytes) -> bytes:
    """`name` below the root, without empty or `.` parts. Empty if no such path can stand for it."""
    parts = [part for part in name.split(b"/") if part and part != b"."]
    is_too_long = max(map(len, parts), default=0) > limits.MAX_NAME_BYTES
    return b"" if b".." in parts or 0 in name or is_too_long else b"/".join(parts)


def _unicode_path(record: Record) -> bytes:
    field = record.fields.get(format.FIELD_UNICODE_PATH)
    if field is None:
        return b""
    # A tool that renames a member without knowing this field leaves it behind; the CRC shows that.
    current = field[:5] == _UNICODE_PATH_VERSION + crc32(record.name).to_bytes(4, "little")
    return field[5:] if current and system.is_utf8(field[5:]) else b""


def _is_signed_ending(rest: bytes) -> bool:
    """Whether this is the digital signature that may follow the records. It is not verified."""
    length = int.from_bytes(rest[4:6], "little")
    return rest.startswith(format.DIGITAL_SIGNATURE) and len(rest) == 6 + length
