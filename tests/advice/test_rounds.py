import math
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from secmig.advice.dirtying import steady
from secmig.advice.rounds import Conditions, simulate
from secmig.platforms.switchover import MigrationSettings
from secmig.platforms.table import PLATFORMS
from secmig.records.units import GIB, MIB

PLAIN = MigrationSettings("tls:aes256-gcm", "aes256-gcm", 300)


def moved(gib, set_gib, dirty_mib_s, mib_s, platform="libvirt", pessimistic=False, **settings):
    curve = steady(dirty_mib_s * MIB, set_gib * GIB).likely
    rules = PLATFORMS[platform].switchover(replace(PLAIN, **settings))
    counted_gib = rules.counted_gib(gib * GIB, 0)
    given = Conditions(gib * GIB, curve, mib_s * MIB, counted_gib, pessimistic=pessimistic)
    return simulate(given, rules)


@given(st.floats(0.05, 0.999))
def test_steady_dirtying_gives_the_sum_of_a_geometric_series(ratio):
    stream = moved(10, 10, 1024 * ratio, 1024, pessimistic=True)
    assert stream.seconds == approx((10 - 0.3 * ratio) / (1 - ratio))
    assert (stream.last_round_s, stream.sent_bytes) == approx((0.3, stream.seconds * GIB))


@given(
    st.floats(0.01, 4096),
    st.floats(1e-4, 1),
    st.floats(0, 1e5) | st.just(math.inf),
    st.floats(0.01, 1e4),
    st.sampled_from(list(PLATFORMS)),
    st.booleans(),
)
def test_every_migration_is_simulated_to_its_end(
    gib, share, dirty_mib_s, mib_s, platform, throttled
):
    stream = moved(gib, gib * share, dirty_mib_s, mib_s, platform, auto_converge=throttled)
    assert stream or platform != "proxmox"
    assert stream is None or stream.seconds >= 1024 * gib / mib_s * (1 - 1e-9)


def test_a_guest_that_outruns_the_stream_ends_only_if_its_set_fits_the_limit():
    assert moved(8, 1, 400, 100) is None
    assert moved(8, 1, 400, 100, downtime_limit_ms=11_000).last_round_s == approx(10.24)


def test_todays_auto_converge_throttles_within_a_round():
    """An independent simulation of this guest gave 3.8 min, and 10 with one throttle a round."""
    today = moved(64, 32, 800, 600, auto_converge=True)
    older = moved(64, 32, 800, 600, pessimistic=True, auto_converge=True)
    assert (today.seconds / 60, older.seconds / 60) == (approx(3.8, rel=0.15), approx(10, rel=0.2))


def test_nova_waits_for_the_step_of_its_ramp_that_fits():
    assert PLATFORMS["nova"].switchover(PLAIN).limits_ms == (100, 166, 233, 300)
    assert moved(4, 0.02, math.inf, 200, "nova").seconds == approx(20.48 + 0.1, abs=0.01)
    assert moved(4, 0.02, math.inf, 100, "nova", as_today=True).seconds == approx(7 * 300, abs=1)


def test_nova_gives_up_after_800_s_for_each_gib():
    assert moved(4, 4, 99.4, 100, "nova", pessimistic=True) is None
    assert moved(4, 4, 99.4, 100, pessimistic=True).seconds > 3200


def test_proxmox_doubles_the_limit_until_the_rest_fits():
    stream = moved(4, 0.1, math.inf, 100, "proxmox")
    assert stream.last_round_s == approx(1.024)
    assert stream.seconds == approx(40.96 + (2 * 6 + 1) * 1.024)


def test_postcopy_sends_what_is_dirty_once_more():
    assert moved(8, 1, 400, 128, postcopy=True)[:3] == approx((72, 9 * GIB, 0))
    assert moved(8, 1, 400, 128, "nova", postcopy=True).seconds == approx(80 + 8)
