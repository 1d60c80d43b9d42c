import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.records import units
from secmig.records.errors import InputError


@pytest.mark.parametrize("text", ["256MiB", "256M", "256 MiB", "256mb", " 0.25 G ", "262144KiB"])
def test_sizes_are_binary_however_spelled(text):
    assert units.size_bytes(text) == 268_435_456


@pytest.mark.parametrize(
    "text", ["1Gbit", "1 Gbps", "1000Mbit/s", "1gbit", "1Gb/s", "1GbE", "1 GigE", "0.001Tbit"]
)
def test_link_speeds_are_decimal(text):
    assert units.link_mbit_s(text) == 1000


def test_a_rate_may_be_in_bits_and_a_link_in_bytes():
    assert units.rate_bytes_per_s("650Mbit/s") == units.rate_bytes_per_s("650 Mbps") == 81_250_000
    assert units.rate_bytes_per_s("8Mibit/s") == units.rate_bytes_per_s("1MB/s") == 1 << 20
    assert units.link_mbit_s("100MiB/s") == pytest.approx(838.8608)


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        (units.size_bytes, 256, "has no unit"),
        (units.size_bytes, "1,500G", "decimals or thousands"),
        (units.time_s, "nan s", "is not a time"),
        (units.time_s, "-3s", "negative"),
        (units.size_bytes, "-1M", "is not a size"),
        (units.time_s, "300", "has no unit"),
        (units.link_mbit_s, "1GBps", "bits or bytes"),
        (units.rate_bytes_per_s, "20MiB", "is not a rate"),
        (units.size_bytes, "256Mib", "bits or bytes"),
        (units.rate_bytes_per_s, "20Mib/s", "bits or bytes"),
        (units.rate_bytes_per_s, "20MBps", "bits or bytes"),
        (units.link_mbit_s, "1Gib/s", "bits or bytes"),
        (units.size_bytes, "9" * 400 + "GiB", "too large"),
        (units.link_mbit_s, "9" * 400 + "Gbit", "too large"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause(parse, value, cause):
    with pytest.raises(InputError, match=cause):
        parse(value)


@given(st.integers(1, 1 << 40))
def test_a_shown_size_reads_back_nearly_the_same(size):
    assert units.size_bytes(units.show_size(size)) == pytest.approx(size, rel=5e-3)


@given(st.floats(0, 1e7))
def test_a_shown_duration_reads_back_nearly_the_same(seconds):
    assert units.time_s(units.show_duration(seconds)) == pytest.approx(seconds, rel=0.34, abs=0.5)


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("25 Gb/s", "mbit_s", 25_000),
        ("1.078 GiB", "bytes", round(1.078 * 2**30)),
        ("1.125MiB/s", "bytes_per_s", 1.125 * 2**20),
        ("1.000Mbit", "mbit_s", 1),
        ("2.500ms", "ms", 2.5),
        ("1,5G", "bytes", 3 << 29),
        ("10GbE", "bytes_per_s", 1.25e9),
        ("3m44.4s", "s", 224.4),
        ("1h30m", "s", 5400),
        ("2:42", "ms", 162_000),
    ],
)
def test_one_grammar_reads_every_spelling(text, unit, value):
    assert units.quantity(text, unit) == value
