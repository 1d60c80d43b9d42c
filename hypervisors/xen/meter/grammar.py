"""What `xl migrate` sends, as the sequence of steps that reads it.

    xl header, domain configuration
    libxl header, libxl records, one of which is followed by:
        libxc image header, domain header, libxc records
    xl's permission to go

Xen specifies the two inner layers in docs/specs/libx{l,c}-migration-stream.pandoc, and the
outer one in tools/xl/xl.h. Every architecture that Xen migrates is little-endian.
"""

from __future__ import annotations

import struct
from collections.abc import Generator, Iterator
from enum import Enum, auto
from itertools import compress
from typing import NamedTuple

PAGE_SHIFT = 12
PAGE_BYTES = 1 << PAGE_SHIFT

_XL_MAGIC = b"Xen saved domain, xl format\n \0 \r"
_XL_BYTE_ORDER = 0x01020304
_XL_JSON, _XL_STREAM_V2 = 1, 2
_PERMISSION_TO_GO = b"domain is yours, you are cleared to unpause\0"

#: libxc refuses a longer record, so a longer length is damage.
_LONGEST = 128 << 20
_OPTIONAL = 1 << 31
_END = 0
_LIBXC_CONTEXT = 1
_PAGE_DATA = 1
# Checkpoint records are left out: they belong to Remus and COLO, whose streams never end.
_LIBXL_RECORDS = frozenset(range(0x04))
_LIBXC_RECORDS = frozenset([*range(0x0E), 0x10, 0x11, 0x12])

_ENTRIES_AT_ONCE = 1024
_FRAME_MASK = (1 << 52) - 1
# A page's type is the high nibble of the last byte of its entry.
_TYPES_WITH_DATA = bytes([*range(0x00, 0x50), *range(0x90, 0xD0)])
_TYPES_WITHOUT_DATA = bytes(range(0xD0, 0x100))
_HAS_DATA = bytes(kind in _TYPES_WITH_DATA for kind in range(0x100))


class Malformed(Exception):
    """The bytes of the latest step break the format."""


class Action(Enum):
    #: Send the bytes back to the grammar. Only the grammar's own constants size this step.
    READ = auto()
    #: As READ, for the entries of a page list.
    LIST = auto()
    SKIP = auto()
    #: Whole guest pages.
    PAGES = auto()
    #: No bytes: the pages that follow begin another pass over memory.
    ROUND = auto()


class ParseStep(NamedTuple):
    action: Action
    size: int
    what: str


Steps = Generator[ParseStep, bytes, None]


def migration() -> Steps:
    yield from _xl_header()
    yield from _libxl_stream()
    message = yield ParseStep(Action.READ, len(_PERMISSION_TO_GO), "xl's permission to go")
    _require(message == _PERMISSION_TO_GO, "this is some other message")


def frames_with_data(entries: bytes) -> Iterator[int]:
    """Returns the page numbers of a page list. No bytecode runs for each page."""
    untyped = bytearray(entries)
    untyped[7::8] = bytes(len(entries) // 8)
    return compress(memoryview(untyped).cast("Q"), entries[7::8].translate(_HAS_DATA))


def _xl_header() -> Steps:
    magic = yield ParseStep(Action.READ, len(_XL_MAGIC), "xl's header")
    _require(magic == _XL_MAGIC, "wrong magic, so this is not the output of xl migrate")
    fields = yield ParseStep(Action.READ, 16, "xl's header")
    byte_order, mandatory, _, length = struct.unpack("<4I", fields)
    _require(byte_order == _XL_BYTE_ORDER, "the stream is not little-endian")
    _require(mandatory & ~_XL_JSON == _XL_STREAM_V2, f"unsupported flags {mandatory:#x}")
    _require(length <= _LONGEST, f"a configuration of {length} bytes is too long")
    yield ParseStep(Action.SKIP, length, "the domain's configuration")


def _libxl_stream() -> Steps:
    ident, version, options = struct.unpack(
        ">8sII", (yield ParseStep(Action.READ, 16, "libxl's header"))
    )
    _require(ident == b"LibxlFmt", "wrong magic")
    _require(version == 2, f"unsupported version {version}")
    _require(not options & 1, "the stream is not little-endian")
    has_memory = False
    while True:
        kind, length = yield from _record_header("libxl", _LIBXL_RECORDS)
        if kind == _END:
            _require(has_memory, "the stream ends without a libxc image")
            return
        if kind == _LIBXC_CONTEXT:
            _require(length == 0, f"a libxc marker has a body of {length} bytes")
            _require(not has_memory, "a second libxc image")
            has_memory = True
            yield from _libxc_headers()
            yield from _libxc_records()
        else:
            yield ParseStep(Action.SKIP, _padded(length), f"a libxl record of type {kind:#x}")


def _libxc_headers() -> Steps:
    header = yield ParseStep(Action.READ, 24, "libxc's image header")
    magic, version, options = struct.unpack(">12sIH6x", header)
    _require(magic == b"\xff" * 8 + b"XENF", "wrong magic")
    _require(version in (2, 3), f"unsupported version {version}")
    _require(not options & 1, "the stream is not little-endian")
    (shift,) = struct.unpack("<4xH10x", (yield ParseStep(Action.READ, 16, "libxc's domain header")))
    _require(shift == PAGE_SHIFT, f"unsupported page size 2^{shift}")


def _libxc_records() -> Steps:
    """Xen sends each round in rising order, in records of one size and then a shorter one."""
    previous: int | None = None
    full_count = 0
    while True:
        kind, length = yield from _record_header("libxc", _LIBXC_RECORDS)
        if kind == _END:
            return
        if kind != _PAGE_DATA:
            yield ParseStep(Action.SKIP, _padded(length), f"a libxc record of type {kind:#x}")
            continue
        first, last, count, pages = yield from _page_list(length)
        if previous is None or first <= previous:
            yield ParseStep(Action.ROUND, 0, "a new round")
        full_count = full_count or count
        previous = last if count >= full_count else None
        yield ParseStep(Action.PAGES, pages * PAGE_BYTES, "page data")


def _page_list(length: int) -> Generator[ParseStep, bytes, tuple[int, int, int, int]]:
    """Returns a record's first and last page numbers, its pages, and those that have data."""
    _require(length >= 8, f"a page record of {length} bytes is too short")
    (count,) = struct.unpack("<I4x", (yield ParseStep(Action.READ, 8, "a page record's count")))
    data_bytes = length - 8 - 8 * count
    _require(count > 0 and data_bytes >= 0, f"{count} pages in a record of {length} bytes")
    first = last = pages = 0
    for done in range(0, count, _ENTRIES_AT_ONCE):
        entries = yield ParseStep(
            Action.LIST, 8 * min(count - done, _ENTRIES_AT_ONCE), "a page list"
        )
        types = entries[7::8].translate(None, _TYPES_WITHOUT_DATA)
        _require(not types.translate(None, _TYPES_WITH_DATA), "a page has a reserved type")
        pages += len(types)
        if done == 0:
            first = _frame(entries[:8])
        last = _frame(entries[-8:])
    _require(
        data_bytes == pages * PAGE_BYTES,
        f"{pages} pages have data, but the record holds {data_bytes} bytes for them",
    )
    return first, last, count, pages


def _record_header(
    layer: str, known: frozenset[int]
) -> Generator[ParseStep, bytes, tuple[int, int]]:
    kind, length = struct.unpack(
        "<II", (yield ParseStep(Action.READ, 8, f"a {layer} record header"))
    )
    _require(kind in known or kind >= _OPTIONAL, f"unsupported mandatory type {kind:#x}")
    _require(length <= _LONGEST, f"a record of {length} bytes is too long")
    _require(kind != _END or length == 0, f"an end record has a body of {length} bytes")
    return kind, length


def _frame(entry: bytes) -> int:
    return int.from_bytes(entry, "little") & _FRAME_MASK


def _padded(length: int) -> int:
    return length + -length % 8


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Malformed(otherwise)
