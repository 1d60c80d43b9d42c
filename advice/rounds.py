"""Simulates the rounds of one pre-copy migration until the platform's rules end it."""

import math
from typing import NamedTuple

from secmig.advice.dirtying import Curve
from secmig.platforms.switchover import SwitchoverRules

#: QEMU's defaults: it throttles in each second period in which the guest dirtied over half of
#: what was sent, by 20% at first and then by 10 points more, up to 99%.
_PERIOD_S, _TRIGGER = 1, 0.5
_THROTTLES_PCT = (0, 20, 30, 40, 50, 60, 70, 80, 90, 99)
#: QEMU from 9.2 also looks for dirty pages this often within a round, if auto-converge is on.
_SYNC_S = 5
#: Proxmox polls every 0.1 s, and at most every other poll sees the remaining memory rise.
_RISE_S = 0.2
#: Rounds with little progress are simulated in one step, until this share of the rest is gone.
_STRIDE = 0.1


class Rounds(NamedTuple):
    """The result of simulating a migration's memory transfer."""

    seconds: float
    sent_bytes: float
    #: How long the stopped guest waits for its last pages.
    last_round_s: float
    #: The downtime limit at the end, and how far auto-converge had slowed the vCPUs by then.
    limit_s: float
    throttle_pct: int


class Conditions(NamedTuple):
    data_bytes: float
    dirtied_bytes: Curve
    bytes_per_s: float
    #: The GiB by which the platform multiplies its waits and its timeout.
    counted_gib: float
    #: The time to read the zero pages, which lengthens the first round.
    scan_s: float = 0
    #: The time for which the platform's clock has already run, while disks were copied.
    disk_s: float = 0
    #: Worst case: every write is resent, and QEMU throttles only between rounds, as before 9.2.
    pessimistic: bool = False


def simulate(given: Conditions, rules: SwitchoverRules) -> Rounds | None:
    """Simulates pre-copy round by round. Returns None if it never ends or the platform aborts.

    Each round sends what was dirtied during the one before. A guest that is throttled by half
    dirties in two seconds what it did in one, but never less than QEMU's trigger, so a busier
    guest is never predicted to finish sooner.
    """
    data_bytes, curve, rate, gib, scan_s, disk_s, pessimistic = given
    sync_s = math.inf if pessimistic else _SYNC_S
    now_s = first_s = data_bytes / rate + scan_s
    left = curve(first_s)
    step_s, last_step = rules.step_s_per_gib * gib, len(rules.limits_ms) - 1
    timeout_s = rules.timeout_s_per_gib * gib - disk_s
    postcopy_s = rules.postcopy_s_per_gib * gib - disk_s
    peak_rate, working_set = curve.sizes_bytes[1] / curve.times_s[1], curve.sizes_bytes[-1]
    rounds, doublings, throttlings = 1, 0.0, 0.0
    while now_s < timeout_s:
        step = min(int((now_s + disk_s) / step_s + 1e-9), last_step)
        allowed = rate * 2 ** int(doublings + 1e-9) * rules.limits_ms[step] / 1000
        throttle_pct, round_s = _THROTTLES_PCT[int(throttlings + 1e-9)], left / rate
        if left <= allowed or rounds >= rules.most_rounds or now_s >= postcopy_s:
            sent = data_bytes + (now_s - first_s) * rate + left
            paused_s = 0 if left > allowed and now_s >= postcopy_s else round_s
            return Rounds(now_s + round_s, sent, paused_s, allowed / rate, throttle_pct)
        # A write to a page that is still waiting to be sent costs nothing.
        new_rate = math.inf if pessimistic else peak_rate * (1 - allowed / working_set)
        awake_s = round_s * (1 - throttle_pct / 100)
        dirtied = min(curve(awake_s), new_rate * awake_s)
        behind = dirtied > _TRIGGER * left
        if throttle_pct and not behind:
            dirtied = min(curve(round_s), new_rate * round_s, _TRIGGER * left)
        if rules.most_rounds < math.inf:
            now_s, left, rounds = now_s + round_s, dirtied, rounds + 1
            continue
        # Skip to the next moment at which a rule changes anything, or the rounds get shorter.
        doubling_s = rules.doubling_rises * max(min(round_s, sync_s), _RISE_S)
        throttling_s = math.inf
        if rules.auto_converge and behind and throttle_pct < _THROTTLES_PCT[-1]:
            throttling_s = 2 * max(min(round_s, sync_s), _PERIOD_S)
        skip_s = min(
            min(postcopy_s, timeout_s) - now_s,
            (step + 1) * step_s - disk_s - now_s if step < last_step else math.inf,
            (int(doublings + 1e-9) + 1 - doublings) * doubling_s,
            (int(throttlings + 1e-9) + 1 - throttlings) * throttling_s,
        )
        if gain_per_s := max(1 - dirtied / left - 1e-9, 0) * rate:
            # QEMU syncs the dirty bitmap as soon as the rest fits, cutting the last round short.
            fits_s = (left - allowed) / gain_per_s
            skip_s = min(skip_s, fits_s, max(round_s, _STRIDE * left / gain_per_s))
            left = allowed if skip_s == fits_s else left - gain_per_s * skip_s
        if skip_s == math.inf:
            break
        now_s += skip_s
        doublings += skip_s / doubling_s
        throttlings += skip_s / throttling_s
    return None
