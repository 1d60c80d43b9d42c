import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference.synthetic import REFERENCE, THESIS

from secmig.analysis import load
from secmig.analysis.load import frames, sources
from secmig.analysis.present import labels
from secmig.records import units
from secmig.records.columns import describe
from secmig.records.errors import InputError
from secmig.records.units import Notation

CLEAN = "hypervisor,key_bits,size,encrypt_time\nxen,1024,2.09G,162.5 s\nkvm,1024,2.09G,155 s\n"


@pytest.fixture
def read(tmp_path):
    def read(text, time_unit=None):
        path = tmp_path / "sheet.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        loaded = sources.read([path], time_unit)
        return SimpleNamespace(rows=list(frames.rows(loaded.trials)), warnings=loaded.warnings)

    return read


def test_times_and_sizes_load_under_names_that_carry_their_unit():
    first_aes = load(THESIS).query("algorithm == 'aes'").iloc[0]
    assert first_aes["encrypt_time_s"] == 162
    assert first_aes["size_bytes"] == round(2.09 * 2**30)
    assert (first_aes["kind"], first_aes["run"]) == ("crypto", "xen-kvm-ciphers-2014")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        "Results, first try,,\n,,,\n" + CLEAN.replace("\nkvm", "\n\n,,,\nkvm"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace("1024", "1.024"),
        CLEAN.replace("162.5 s", "2:42.5").replace("155 s", "2m35s"),
        CLEAN.replace("162.5 s", "162500 ms").replace("155 s", "0:02:35"),
        CLEAN.replace("encrypt_time", "Encrypt time (ms)")
        .replace(".5 s", "500")
        .replace(" s", "000"),
        CLEAN.replace("time\n", "time\n,bits,,(s)\n").replace(" s\n", "\n"),
        CLEAN.replace("key_bits,size", "Key Bits,Size [GiB]").replace("G,", ","),
        CLEAN.replace("\nkvm", "\n" + CLEAN.split("\n")[0] + "\nkvm"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert read(saved).rows == read(CLEAN).rows


def test_a_row_of_averages_is_left_out_with_a_warning(read):
    sheet = read(CLEAN + "Average,,,158 s\n")
    assert len(sheet.rows) == 2
    assert "line 4" in sheet.warnings[0]


def test_a_time_without_a_unit_is_refused_until_one_is_given():
    table = REFERENCE / "hyperv-kvm-ciphers-2024.csv"
    with pytest.raises(InputError, match=r"line 2, column encrypt_time: '40\.3'.*--time-unit"):
        load(table)
    assert load(table, time_unit="min")["encrypt_time_s"][0] == 2418


def test_the_time_unit_leaves_times_that_have_one_alone(read):
    assert read(CLEAN, "min").rows[0]["encrypt_time_s"] == 162.5


def test_a_tunnel_named_none_and_a_cipher_named_null_stay_words(read):
    (row,) = read("tunnel,cipher_seen,total_time_s,rounds\nnone,null,1.5,n/a\n").rows
    assert (row["tunnel"], row["cipher_seen"], row["rounds"]) == ("none", "null", None)


def test_tcg_is_emulated_though_no_column_says_so(read):
    rows = read("hypervisor,total_time_s\nTCG,1\nHyper-V,2\n").rows
    assert [(row["hypervisor"], row["emulated"]) for row in rows] == [
        ("tcg", True),
        ("hyperv", None),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b_s\nx;1.234\n", "could mark decimals or thousands"),
        ('a,b_s\nx,"1,234"\n', "could mark decimals or thousands"),
        ("a,b_s\nx,1,5\n", "line 2 has 3 fields"),
        ("a,b,c_s\nx,1\n", "line 2 has 2 fields"),
        ("a,b_s\nx,#DIV/0!\n", "line 2, column b_s: '#DIV/0!' is not a time"),
        ("a,b_s\nx,1e999\n", "too large"),
        ("a,encrypt_time\nx,3 GB\ny,2 s\n", "is not a"),
        ("a,encrypt_time\nx,-3 s\n", "negative"),
        ("a,encrypt_time\nx,02:42:00\ny,02:35:00\nz,03:01:00\n", "m:ss for hours"),
        ("encrypt_time,encrypt_time_ms\n1 s,1000\n", "two columns that mean encrypt_time_s"),
        ("outcome,b_s\ndone,1\n", "Valid: completed"),
        ("emulated,b_s\nmaybe,1\n", "neither true nor false"),
        ("a,b_s\nx,NaN\n", "line 2"),
        ("tunnel,link\nnone,1.000Mbit\n", "decimals or thousands"),
        ("tunnel,b_s\nnone,1\ntunnel,b_s,mode\nssh,2,precopy\n", "line 1 is another header"),
        ("tunnel,mode,b_s\nnone,precopy,1\nmode,tunnel,b_s\n", "line 3 is another header"),
        ('tunnel,b_s,reason\nnone,1,"old\nssh,2,\n', "line 2 opens a quote"),
        ('tunnel,b_s,reason\nnone,1,"old\nssh,2,\ntls,3,new"\n', "line 2 opens a quote"),
        ("tunnel,repeat,b_s\nnone,1,1\n,2,1\nssh,1,2\n,2,2\n", "lines 3, 5"),
        ("1,2\n3,4\n", "no header"),
        ("", "no header"),
        ('[{"kind": "rpc", "run": "r"}]', "is JSON"),
        (b"PK\3\4\x14\0\6\0\x08\0\xff", "is an Excel workbook"),
        (b"\xfd7zXZ\0", "is compressed"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


@given(st.integers(0, 10**9), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", ".")]))
def test_a_number_with_cents_reads_the_same_in_every_notation(cents, marks):
    text = f"{cents / 100:,.2f}".translate(dict(zip(map(ord, ",."), marks, strict=True)))
    assert Notation.of([text], ";").number(text) == cents / 100


def test_other_numbers_in_the_file_settle_an_ambiguous_one(read):
    assert [row["b_s"] for row in read("a;b_s\nx;1.234\ny;2,5\n").rows] == [1234, 2.5]
    assert [row["b_s"] for row in read("a;b_s\nx;1.234\ny;2.5\n").rows] == [1.234, 2.5]


@pytest.mark.parametrize(
    "text",
    [
        "tunnel,size\nnone,256 Mib\n",
        "tunnel,size (Mib)\nnone,256\n",
        "tunnel,dirty_rate\nnone,20 Mib/s\n",
        "tunnel,dirty_rate\nnone,20 Mb/s\n",
    ],
)
def test_bits_are_never_read_as_bytes(read, text):
    with pytest.raises(InputError, match=r"bits or bytes|bytes or bits"):
        read(text)


@pytest.mark.parametrize(
    ("heading", "cell", "name", "value"),
    [
        ("link", "1GbE", "link_mbit_s", 1000),
        ("Throughput (Gbit/s)", "20", "throughput_bytes_per_s", 2.5e9),
        ("Speed (MiB/s)", "2", "speed_bytes_per_s", 2 << 20),
        ("Speed (Mi B/s)", "2", "speed_bytes_per_s", 2 << 20),
        ("speed_M_bit_s", "2", "speed_mbit_s", 2),
        ("speed_gbit_s", "2", "speed_mbit_s", 2000),
        ("Speed", "25 Gb/s", "speed_mbit_s", 25_000),
        ("Ops/s", "7", "ops_per_s", 7),
        ("Bytes sent (MiB)", "2", "bytes_sent", 2 << 20),
        ("bytes_sent", "1.078 GiB", "bytes_sent", round(1.078 * 2**30)),
        ("bytes_sent", "1.078", "bytes_sent", 1078),
        ("disk_bytes_sent", "2 MiB", "disk_bytes_sent", 2 << 20),
        ("total_time_ms", "1500", "total_time_s", 1.5),
        ("Encrypt CPU %", "40", "encrypt_cpu_pct", 40),
        ("cpu_per_gib_s", "2", "cpu_per_gib_s", 2),
        ("delay_ms", "5", "delay_ms", 5),
        ("plan_b", "5", "plan_b", 5),
    ],
)
def test_a_heading_or_a_cell_gives_the_unit(read, heading, cell, name, value):
    assert read(f"tunnel,{heading}\nnone,{cell}\n").rows[0][name] == value


def test_every_line_is_used_or_named(read):
    sheet = read("Results\nDate,2024\n" + CLEAN + "see the wiki\n")
    assert len(sheet.rows) == 2
    assert [re.search(r"line (\d+)", each)[1] for each in sheet.warnings] == ["1", "2", "6"]


@given(
    st.sampled_from(["memory_bytes", "dirty_rate_bytes_per_s", "link_mbit_s", "downtime_limit_ms"]),
    st.integers(1, 10**12),
)
def test_a_level_survives_being_printed_and_read(name, value):
    printed = labels.level(name, value)
    assert units.quantity(printed, describe(name).unit) == pytest.approx(value, rel=0.006)
