"""The byte layouts of PKWARE's APPNOTE.TXT, and the unpacking of one record."""

from struct import Struct

from zipoverlay.archive.faults import damaged

Entry = int
IMPLIED: Entry = -1

STORED = 0
DEFLATED = 8

FLAG_ENCRYPTED = 0x0001
FLAG_LZMA_END_MARKER = 0x0002
FLAG_UTF8 = 0x0800

# Unix and OS X. Every other maker is taken to follow DOS.
UNIX_HOSTS = (3, 19)

FIELD_ZIP64 = 0x0001
FIELD_NTFS = 0x000A
FIELD_TIMESTAMP = 0x5455
FIELD_OLD_UNIX = 0x5855
FIELD_UNICODE_PATH = 0x7075

# A 32-bit size or offset with this value has its real one in the zip64 field.
SEE_ZIP64 = 0xFFFFFFFF

LOCAL_SIGNATURE = b"PK\3\4"
RECORD_SIGNATURE = b"PK\1\2"
DIGITAL_SIGNATURE = b"PK\5\5"
END_SIGNATURE = b"PK\5\6"
END64_SIGNATURE = b"PK\6\6"
LOCATOR_SIGNATURE = b"PK\6\7"

# signature, version, flags, method, DOS time, CRC, packed size, size, name length, extra length
LOCAL = Struct("<4sHHHIIIIHH")
# signature, host, flags, method, DOS time, CRC, packed size, size, name length, extra length,
# comment length, attributes, offset of the local header
RECORD = Struct("<4sxB2xHHIIIIHHH4xII")
# disk, disk of the directory, directory size, directory offset, comment length
END = Struct("<4xHH4xIIH")
# signature, disk, disk of the directory, directory size, directory offset
END64 = Struct("<4s12xII16xQQ")
# signature, offset of the zip64 end record
LOCATOR = Struct("<4s4xQ4x")
# tag, length
FIELD = Struct("<HH")

# Hot paths unpack only the part of a header that they use: each field skipped is an object saved.
# signature as a number, packed size, size, name length, extra and comment lengths as one number
RECORD_FOR_LISTING = Struct("<I16xIIHI12x")
RECORD_SIGNATURE_NUMBER = int.from_bytes(RECORD_SIGNATURE, "little")
# host, DOS time, size, extra length, attributes
RECORD_FOR_STAT = Struct("<5xB6xI8xI2xH6xI")
# low byte of the flags, method, CRC, packed size, size, name length, high byte of the mode, offset
RECORD_FOR_READING = Struct("<8xBxH4xIIIH11xBI")
# name length, extra length
LOCAL_LENGTHS = Struct("<26xHH")


class Record:
    """One record in full, with its zip64 values in place. Its lengths must have been checked."""

    def __init__(self, records: bytes, entry: Entry) -> None:
        values: tuple[int, ...] = RECORD.unpack_from(records, entry)
        self.host, self.flags, self.method, self.dos_time, self.crc = values[1:6]
        self.packed_size, self.size, name_length, extra_length, comment_length = values[6:11]
        self.attributes, self.offset = values[11:]

        extra_at = entry + RECORD.size + name_length
        self.name = records[entry + RECORD.size : extra_at]
        self.fields = split_fields(records[extra_at : extra_at + extra_length])
        self.end: int = extra_at + extra_length + comment_length
        if FIELD_ZIP64 in self.fields:
            self._widen(self.fields[FIELD_ZIP64])

    def _widen(self, field: bytes) -> None:
        # The field holds only the values that overflowed, always in this order.
        for name in ("size", "packed_size", "offset"):
            if getattr(self, name) == SEE_ZIP64:
                if len(field) < 8:
                    raise damaged("a zip64 field is cut short")
                setattr(self, name, int.from_bytes(field[:8], "little"))
                field = field[8:]


def split_fields(extra: bytes) -> dict[int, bytes]:
    """Tagged fields by tag. Some writers pad with bytes that are no field; those are ignored."""
    fields = {}
    at = 0
    while at + FIELD.size <= len(extra):
        tag, length = FIELD.unpack_from(extra, at)
        at += FIELD.size + length
        if at <= len(extra):
            fields[tag] = extra[at - length : at]
    return fields
