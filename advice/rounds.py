"""Follows the rounds of one pre-copy migration until the platform's rules end it."""

import math
from typing import NamedTuple

from secmig.advice.dirtying import Curve
from secmig.platforms.switchover import SwitchoverRules

#: QEMU's defaults: it throttles in each second period in which the guest dirtied over half of
#: what was sent, by 20% at first and then by 10 points more, up to 99%.
_PERIOD_S, _TRIGGER = 1, 0.5
_FIRST_THROTTLE_PCT, _THROTTLE_STEP_PCT, _MOST_THROTTLE_PCT = 20, 10, 99
#: Proxmox polls every 0.1 s, and at most every other poll sees the remaining memory rise.
_RISE_S = 0.2
#: Rounds that gain little are taken together, until they have gained this share of what is left.
_STRIDE = 0.1


class Rounds(NamedTuple):
    """The memory's part of a migration."""

    sent_bytes: float
    seconds: float
    #: How long the stopped guest waits for its last pages.
    last_round_s: float
    #: How far auto-converge had slowed the vCPUs by the end.
    throttle_pct: int = 0


class Conditions(NamedTuple):
    """What differs between the likely course of a migration and the ends of its range."""

    curve: Curve
    bytes_per_s: float
    #: The time to read the zero pages, which lengthens the first round.
    scan_s: float = 0
    #: The time for which the platform's clock has already run, while disks were copied.
    disk_s: float = 0
    #: The share of the first round in which a write makes its page go again.
    exposed: float = 1
    #: Writes to pages that are still waiting to be sent cost nothing, if writes are spread evenly.
    overlaps: bool = True
    #: An older QEMU throttles only between rounds.
    older_qemu: bool = False


def follow(
    data_bytes: float, gib: float, given: Conditions, rules: SwitchoverRules
) -> Rounds | None:
    """Returns None if the migration never ends, or if the platform gives up on it.

    Each round sends what was dirtied during the one before. A guest that is throttled by half is
    taken to dirty in two seconds what it did in one.
    """
    curve, rate, scan_s, disk_s, exposed, overlaps, older_qemu = given
    sync_period_s = math.inf if older_qemu else rules.sync_period_s
    now_s = first_s = data_bytes / rate + scan_s
    left = curve(exposed * first_s)
    step_s, last_step = rules.step_s_per_gib * gib, len(rules.limits_ms) - 1
    timeout_s = rules.timeout_s_per_gib * gib - disk_s
    postcopy_s = rules.postcopy_s_per_gib * gib - disk_s
    throttle = _Throttle(left > _TRIGGER * data_bytes) if rules.auto_converge else None
    peak_rate, working_set = curve.sizes_bytes[1] / curve.times_s[1], curve.sizes_bytes[-1]
    rounds, rises, doubled = 1, 0.0, 1
    while now_s < timeout_s:
        step = min(int((now_s + disk_s) / step_s + 1e-9), last_step)
        allowed = rate * doubled * rules.limits_ms[step] / 1000
        throttle_pct = throttle.pct if throttle else 0
        round_s = left / rate
        if left <= allowed or rounds >= rules.most_rounds or now_s >= postcopy_s:
            sent = data_bytes + (now_s - first_s) * rate + left
            paused_s = 0 if left > allowed and now_s >= postcopy_s else round_s
            return Rounds(sent, now_s + round_s, paused_s, throttle_pct)
        awake_s = round_s * (1 - throttle_pct / 100)
        dirtied = curve(awake_s)
        if overlaps:
            dirtied = min(dirtied, peak_rate * awake_s * (1 - allowed / working_set))
        if rules.most_rounds < math.inf:
            now_s, left, rounds = now_s + round_s, dirtied, rounds + 1
            continue
        gain_per_s = max(1 - dirtied / left - 1e-9, 0) * rate
        # The next moment at which a rule changes anything, and then at which the stream does.
        until_s = min(postcopy_s, timeout_s) - now_s
        if step < last_step:
            until_s = min(until_s, (step + 1) * step_s - disk_s - now_s)
        if throttle and throttle_pct < _MOST_THROTTLE_PCT:
            until_s = min(until_s, max(min(round_s, sync_period_s), _PERIOD_S - throttle.period_s))
        rise_s = max(min(round_s, sync_period_s), _RISE_S)
        until_s = min(until_s, (rules.doubling_rises - rises) * rise_s)
        if gain_per_s:
            # QEMU looks again as soon as the rest fits, so the last of these rounds is cut short.
            fits_s = (left - allowed) / gain_per_s
            until_s = min(until_s, fits_s, max(round_s, _STRIDE * left / gain_per_s))
            left = allowed if until_s == fits_s else left - gain_per_s * until_s
        if until_s == math.inf:
            break
        now_s, rises = now_s + until_s, rises + until_s / rise_s
        if rises >= rules.doubling_rises - 1e-9:
            rises, doubled = 0, 2 * doubled
        if throttle:
            throttle.passed(until_s, 1 - gain_per_s / rate)
    return None


class _Throttle:
    """Follows auto-converge, which compares what was dirtied with what was sent in each period."""

    def __init__(self, first_round_behind: bool) -> None:
        self.pct, self.period_s = 0, 0.0
        self._dirtied_s, self._behind = 0.0, int(first_round_behind)

    def passed(self, seconds: float, dirtied_share: float) -> None:
        self.period_s += seconds
        self._dirtied_s += seconds * dirtied_share
        if self.period_s >= _PERIOD_S - 1e-9:
            self._behind += self._dirtied_s > _TRIGGER * self.period_s
            self.period_s = self._dirtied_s = 0
        if self._behind == 2:
            raised = self.pct + _THROTTLE_STEP_PCT if self.pct else _FIRST_THROTTLE_PCT
            self._behind, self.pct = 0, min(raised, _MOST_THROTTLE_PCT)
