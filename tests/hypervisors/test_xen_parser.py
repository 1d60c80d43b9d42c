"""The parser of Xen's migration stream, on built and on damaged streams."""

import struct
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.hypervisors.xen.meter.parser import Counts, MeterError, Parser
from support.xen_streams import DATA, GO, LIBXC, LIBXL, PAGES, SAMPLE, ZERO, page_record, stream

SAMPLE_COUNTS = Counts(
    round=3, bytes=len(SAMPLE), pages=7, first_round_pages=4, zero_pages=3, pages_dirtied=2
)


def parse(data, cuts=()):
    parser = Parser()
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    rounds = [counts for start, end in pairwise(edges) for counts in parser.feed(data[start:end])]
    return rounds, parser.finish()


def verdict(data, cuts=()):
    try:
        return parse(data, cuts)
    except MeterError as error:
        assert "stream at byte" in str(error)
        return str(error)


def patched(offset, replacement):
    return SAMPLE[:offset] + replacement + SAMPLE[offset + len(replacement) :]


chunkings = st.lists(st.integers(0, 1 << 18), max_size=30)
nearly_zero = st.integers(0, 4095).map(lambda at: ZERO[:at] + b"\1" + ZERO[at + 1 :])
contents = st.sampled_from([ZERO, DATA, None]) | nearly_zero
# Each round holds page 20, so each begins at or below the end of the one before.
one_round = st.fixed_dictionaries(
    {20: contents}, optional=dict.fromkeys([16, 17, 19, 21, 24], contents)
)


@given(st.lists(one_round, min_size=1, max_size=5), st.integers(1, 6), chunkings)
def test_any_chunking_gives_the_counts_of_what_was_sent(rounds, batch, cuts):
    ordered = [sorted(pages.items()) for pages in rounds]
    batches = [pages[at : at + batch] for pages in ordered for at in range(0, len(pages), batch)]
    data = stream(b"".join(map(page_record, batches)))
    sent = [[content for content in pages.values() if content] for pages in rounds]

    starts, end = parse(data, cuts)

    zero = sum(pages.count(ZERO) for pages in sent)
    again = {number for pages in rounds[1:] for number, content in pages.items() if content}
    assert end == (len(rounds), len(data), sum(map(len, sent)), len(sent[0]), zero, len(again))
    assert [(start.round, start.pages) for start in starts] == [
        (number + 1, sum(map(len, sent[:number]))) for number in range(len(rounds))
    ]
    assert starts == parse(data)[0]


def test_a_round_that_lies_wholly_above_the_last_is_counted():
    records = [[0, 1, 2], [3, 4, 5], [6], [1], [4, 5], [6]]
    _, end = parse(stream(b"".join(page_record([(n, DATA) for n in each]) for each in records)))
    assert (end.round, end.first_round_pages, end.pages_dirtied) == (4, 7, 4)


def test_one_byte_at_a_time_gives_the_same_counts():
    assert parse(SAMPLE, range(len(SAMPLE)))[1] == SAMPLE_COUNTS


def test_what_a_reused_buffer_holds_past_the_chunk_is_ignored():
    parser = Parser()
    for start in range(0, len(SAMPLE), 5000):
        chunk = SAMPLE[start : start + 5000]
        parser.feed(bytearray(chunk + DATA), len(chunk))
    assert parser.finish() == SAMPLE_COUNTS


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("data_type, absent_type", [(0x4, 0xD), (0x9, 0xE), (0xC, 0xF)])
def test_a_type_says_whether_a_page_has_data_and_is_no_part_of_its_number(
    version, data_type, absent_type
):
    first = page_record([(0, DATA), (1, None)], data_type, absent_type)
    _, end = parse(stream(first + page_record([(2, DATA)]), version))
    assert (end.round, end.pages) == (1, 2)


def test_a_record_may_list_more_pages_than_xen_puts_in_one():
    long = page_record([(number, None if number % 1000 else DATA) for number in range(2500)])
    _, end = parse(stream(long + page_record([(2400, DATA)])))
    assert (end.round, end.pages, end.first_round_pages) == (2, 4, 3)


@pytest.mark.parametrize(
    "data, offset, cause",
    [
        (patched(0, b"QEVM"), 0, "not the output of xl migrate"),
        (patched(32, b"\1\2\3\4"), 32, "not little-endian"),
        (patched(36, b"\1"), 32, "unsupported flags 0x1"),
        (patched(36, b"\7"), 32, "unsupported flags 0x7"),
        (patched(44, b"\xff" * 4), 32, "too long"),
        (patched(LIBXL, b"x"), LIBXL, "libxl's header: wrong magic"),
        (patched(LIBXL + 11, b"\3"), LIBXL, "unsupported version 3"),
        (patched(LIBXL + 15, b"\1"), LIBXL, "not little-endian"),
        (patched(LIBXL + 16, b"\0"), LIBXL + 16, "without a libxc image"),
        (patched(LIBXL + 16, b"\4"), LIBXL + 16, "unsupported mandatory type 0x4"),
        (patched(LIBXL + 20, b"\x08"), LIBXL + 16, "marker has a body"),
        (patched(LIBXC, b"\0"), LIBXC, "image header: wrong magic"),
        (patched(LIBXC + 15, b"\4"), LIBXC, "unsupported version 4"),
        (patched(LIBXC + 17, b"\1"), LIBXC, "not little-endian"),
        (patched(LIBXC + 28, b"\x10"), LIBXC + 24, "unsupported page size"),
        (patched(PAGES, b"\x13"), PAGES, "unsupported mandatory type 0x13"),
        (patched(PAGES, b"\0"), PAGES, "an end record has a body"),
        (patched(PAGES + 4, b"\xff" * 4), PAGES, "too long"),
        (patched(PAGES + 4, bytes(4)), PAGES, "too short"),
        (patched(PAGES + 8, b"\0"), PAGES + 8, "0 pages in a record"),
        (patched(PAGES + 8, b"\xff" * 4), PAGES + 8, "4294967295 pages in a record"),
        (patched(PAGES + 23, b"\x50"), PAGES + 16, "reserved type"),
        (patched(PAGES + 23, b"\xf0"), PAGES + 16, "1 pages have data"),
        (patched(len(SAMPLE) - len(GO) - 8, b"\1"), len(SAMPLE) - len(GO) - 8, "a second libxc"),
        (patched(len(SAMPLE) - 3, b"x"), len(SAMPLE) - len(GO), "some other message"),
        (SAMPLE + b"x", len(SAMPLE), "data follows its end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_stream_is_refused_with_the_offset_and_cause(data, offset, cause):
    with pytest.raises(MeterError, match=rf"malformed stream at byte {offset}\b.*{cause}"):
        parse(data)


@given(st.integers(0, len(SAMPLE) - 1), chunkings)
def test_a_stream_cut_anywhere_is_refused_as_truncated(length, cuts):
    with pytest.raises(MeterError, match=f"truncated stream at byte {length}, in "):
        parse(SAMPLE[:length], cuts)


# Most of the sample is page data, where any bytes are valid, so aim at the rest.
structure = st.sampled_from(
    [at for at in range(8, len(SAMPLE)) if len(set(SAMPLE[at - 8 : at + 8])) > 1]
)


@given(st.lists(st.tuples(structure, st.integers(0, 9), st.binary(max_size=9))), chunkings)
def test_a_mutated_stream_gets_one_verdict_however_it_is_chunked(edits, cuts):
    data = bytearray(SAMPLE)
    for at, removed, added in edits:
        data[at : at + removed] = added
    assert verdict(data, cuts) == verdict(data)


@given(st.sampled_from([0, 32, LIBXL, LIBXL + 16, LIBXC, PAGES, PAGES + 8]), st.binary())
def test_random_bytes_at_any_layer_are_refused(valid, noise):
    assert isinstance(verdict(SAMPLE[:valid] + noise), str)


def test_a_huge_claimed_length_allocates_nothing():
    claim = SAMPLE[:PAGES] + struct.pack("<III4x", 1, 128 << 20, (16 << 20) - 1)
    absent = b"\xff" * (1 << 16)
    parser = Parser()
    tracemalloc.start()
    try:
        for chunk in [claim, *[absent] * 64]:
            parser.feed(chunk)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1 << 18
