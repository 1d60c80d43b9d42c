"""The platform factors, and real runs of pi and STREAM."""

import sys
from dataclasses import replace

import gmpy2
import pytest

from secmig.records.errors import CommandError, InputError, SecmigError, UnsupportedError
from secmig.records.units import GIB, MIB, TIB
from secmig.workloads.contract import Place, SiteNeeds
from secmig.workloads.platform import pi, stream
from secmig.workloads.platform.benchmark import PlatformBenchmark
from secmig.workloads.platform.guest.digits import chudnovsky, first_difference, gauss_legendre
from support.local_shell import LocalShell, local_site, with_fault, written

GUEST = Place(512 * MIB, "virtio")


def cell(place=GUEST, **levels):
    return replace(written(PlatformBenchmark), **levels).settled(place)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return local_site(tmp_path_factory.mktemp("site"), PlatformBenchmark.programs)


def beyond_the_caches(site):
    return cell(benchmark="stream", array_bytes=2 * stream.room(site, 60).cache_bytes + MIB)


@pytest.mark.parametrize(
    "levels, kept",
    [
        ({"benchmark": "pi", "nic": "e1000", "digits": 99}, {"digits": 99}),
        ({"benchmark": "stream", "nic": "e1000", "array_bytes": GIB}, {"array_bytes": GIB}),
        ({"benchmark": "iperf"}, {"nic": "virtio"}),
        ({"benchmark": "iperf", "nic": "e1000"}, {"nic": "e1000"}),
        ({"benchmark": "iperf", "place": Place(512 * MIB, "xen")}, {"nic": "xen"}),
        ({"benchmark": "iperf", "place": Place(), "nic": "e1000"}, {}),
    ],
)
def test_a_cell_keeps_only_the_factors_of_its_benchmark(levels, kept):
    settled = cell(**levels)
    own = ("nic", "digits", "array_bytes")
    assert {column: getattr(settled, column) for column in own if getattr(settled, column)} == kept
    assert settled.settled(levels.get("place", GUEST)) == settled
    assert settled.estimate_s(True) > settled.estimate_s(False) > 0


def test_only_iperf_asks_for_a_network():
    assert cell(benchmark="iperf", nic="e1000").needs() == SiteNeeds(peers=2, nic="e1000")
    assert cell(benchmark="iperf", place=Place()).needs() == SiteNeeds(peers=2)
    assert cell(benchmark="pi").needs() == SiteNeeds()


@pytest.mark.parametrize(
    "benchmark, too_much, factor",
    [("stream", {"array_bytes": 200 * MIB}, "array"), ("pi", {"digits": 1 << 26}, "digits")],
)
def test_work_that_cannot_fit_the_guest_is_refused_before_it_boots(benchmark, too_much, factor):
    refusal = cell(benchmark=benchmark, **too_much).refusal(GUEST)
    assert f"this one has 512MiB: raise `memory`, or lower `{factor}`" in refusal
    assert cell(benchmark=benchmark).refusal(GUEST) is None
    assert cell(benchmark=benchmark, **too_much).refusal(Place()) is None


def test_an_array_of_a_few_kibibytes_is_a_mistake_in_the_study():
    (factor,) = (factor for factor in PlatformBenchmark.factors if factor.name == "array")
    with pytest.raises(InputError, match="larger than the CPU's caches"):
        factor.parse("64KiB")


@pytest.mark.parametrize("method", [gauss_legendre, chudnovsky])
def test_each_method_gives_the_truncated_digits_of_pi_at_any_length(method):
    known = gmpy2.const_pi(70_000).digits(10)[0]
    assert known.startswith("314159265358979323846")
    # Six nines follow decimal 761, and a rounded result would carry through them.
    for decimals in (*range(1, 40), *range(760, 769), 993, 994, 16_353, 20_000):
        assert method(decimals) == known[: decimals + 1]


def test_digits_that_stop_short_are_a_difference():
    assert first_difference("3141", "31415") == 4
    assert first_difference("31415", "31415") is None


def test_pi_is_timed_and_verified(site):
    result = cell(benchmark="pi", digits=5000).measure(site, 60)
    assert set(result) == {"pi_time_s", "verified"}
    assert result["pi_time_s"] > 0 and result["verified"] is True


def test_one_wrong_digit_fails_the_trial(tmp_path):
    fault = "text = text[:763] + '0' + text[764:]\n    return text[: decimals + 1]\n\n\ndef chud"
    right = "return text[: decimals + 1]\n\n\ndef chud"
    site = local_site(tmp_path, [with_fault(pi.PROGRAM, tmp_path, "digits.py", right, fault)])
    with pytest.raises(SecmigError, match="differ at decimal 763 of 5000"):
        cell(benchmark="pi", digits=5000).measure(site, 60)


def test_a_site_without_gmpy2_is_told_to_install_it(site, tmp_path):
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "python3").chmod(0o755)
    bare = replace(site, shell=LocalShell(["env", f"PATH={tmp_path}:/usr/bin:/bin"]))
    with pytest.raises(UnsupportedError, match="has no gmpy2: install python3-gmpy2"):
        cell(benchmark="pi").measure(bare, 60)


def test_stream_gives_a_verified_rate_for_each_kernel(site):
    result = beyond_the_caches(site).measure(site, 120)
    assert result["verified"] is True
    assert set(result) == {*stream.COLUMNS.values(), "verified"}
    assert min(result[column] for column in stream.COLUMNS.values()) > 0


@pytest.mark.parametrize(
    "fault, complaint",
    [
        ("c[i] = a[i] + b[i] + (i == 12345);", "STREAM left 3 elements with wrong values"),
        ('{ fputs("last words", stderr); abort(); }', "exited with .*last words"),
    ],
)
def test_a_faulty_stream_kernel_fails_the_trial(tmp_path, fault, complaint):
    program = with_fault(stream.PROGRAM, tmp_path, "stream.c", "c[i] = a[i] + b[i];", fault)
    site = local_site(tmp_path, [program])
    with pytest.raises(SecmigError, match=complaint):
        beyond_the_caches(site).measure(site, 120)


def test_an_array_that_the_caches_would_hold_is_unsupported(site):
    cached = cell(benchmark="stream", array_bytes=2 * stream.room(site, 60).cache_bytes - 8)
    with pytest.raises(UnsupportedError, match=r"fits in the .* of cache .* raise `array`"):
        cached.measure(site, 60)


def test_arrays_beyond_the_free_memory_are_unsupported(site):
    with pytest.raises(UnsupportedError, match=r"do not fit in the .* lower `array`"):
        cell(benchmark="stream", array_bytes=100 * TIB).measure(site, 60)


@pytest.mark.parametrize("size", ["0", "-8", "64MiB"])
def test_the_stream_program_refuses_a_bad_size(site, size):
    with pytest.raises(CommandError, match="usage"):
        site.shell.run([site.programs / stream.PROGRAM.name, size])
