"""Predicts a VM's migration from a fitted timing model and a set of migration settings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from secmig.advice import rounds
from secmig.advice.fit import ASSUMED_SCAN, ASSUMED_SWITCHOVER_S, MARGIN, Case, Fit, Range
from secmig.advice.link import Throughput
from secmig.advice.migrations import Evidence
from secmig.advice.question import MOST_LIMIT_MS
from secmig.advice.vm import Vm
from secmig.platforms.contract import Platform
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.units import PAGE_BYTES

#: A zero page crosses the wire as a header and one byte.
_ZERO_PAGE_WIRE_BYTES = 9
#: libxl suspends the guest after five rounds, whatever is left.
_XEN = SwitchoverRules((0,), most_rounds=5)
#: Each downtime limit that is tried is this much longer than the last.
_LIMIT_STEP = 1.25
#: The longest fixed time that is assumed for logs which do not show theirs, as on Nova.
_LONGEST_FIXED_S = 9


@dataclass(frozen=True, slots=True)
class Forecast:
    """A predicted figure with its range. None means never, or unknown."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, figures: Iterable[float | None]) -> "Forecast":
        """Builds a forecast from the likely, best and worst figures. Its range spans all three."""
        likely, best, worst = figures
        known = [figure for figure in (likely, best, worst) if figure is not None]
        bounded = likely is not None and worst is not None
        return cls(likely, min(known, default=None), max(known) if bounded else None)


class Simulation(NamedTuple):
    """One simulated migration that ended."""

    total_s: float
    #: The part of the total in which nothing is sent.
    fixed_s: float
    sent_bytes: float
    pause_s: float
    #: False where the hypervisor or the platform ended it with a longer pause than the limit.
    converges: bool
    throttle_pct: int


@dataclass(frozen=True, slots=True)
class Prediction:
    #: One simulation for each `Case`, or None where the migration never ends.
    cases: tuple[Simulation | None, ...]
    #: Whether `converges` is the same at both bounds of the VM's dirtying.
    decided: bool
    pause_seen: bool

    def converges_in(self, case: Case) -> bool:
        return bool((simulation := self.cases[case]) and simulation.converges)

    @property
    def converges(self) -> bool:
        return self.converges_in(Case.LIKELY)

    @property
    def marginal(self) -> bool:
        return self.converges_in(Case.BEST) != self.converges_in(Case.WORST)

    @property
    def ends(self) -> bool:
        return self.cases[Case.LIKELY] is not None

    @property
    def throttle_pct(self) -> int:
        return likely.throttle_pct if (likely := self.cases[Case.LIKELY]) else 0

    @property
    def total_time_s(self) -> Forecast:
        return Forecast.of(case.total_s if case else None for case in self.cases)

    @property
    def sent_bytes(self) -> Forecast:
        return Forecast.of(case.sent_bytes if case else None for case in self.cases)

    @property
    def downtime_ms(self) -> Forecast:
        """Predicts downtime. Only a pause timed from outside bounds it, as QEMU under-reports."""
        pause_ms = Forecast.of(1000 * case.pause_s if case else None for case in self.cases)
        return pause_ms if self.pause_seen else Forecast(pause_ms.value, pause_ms.low)


@dataclass(frozen=True)
class Predictor:
    fit: Fit
    throughput: Throughput
    settings: MigrationSettings
    #: The platform whose rules end the migration. Without one, QEMU's own do.
    platform: Platform | None

    @cached_property
    def rules(self) -> SwitchoverRules:
        if self.fit.fixed_rounds:
            return _XEN
        return (self.platform.switchover if self.platform else SwitchoverRules.of_qemu)(
            self.settings
        )

    @cached_property
    def fixed_s(self) -> Range:
        """Returns the non-streaming time. If logs omit it, the worst case assumes up to 9 s."""
        if self.fit.fixed_s or self.fit.configuration.evidence is not Evidence.MOVES:
            return self.fit.fixed_s or Range(0, 0, 0)
        return Range(0, 0, min(_LONGEST_FIXED_S, float(self.fit.migrations.total_s.min())))

    @property
    def switchover_s(self) -> Range:
        return self.fit.switchover_s or ASSUMED_SWITCHOVER_S

    def with_settings(self, **changes: Any) -> "Predictor":
        return replace(self, settings=replace(self.settings, **changes))

    def predict(self, vm: Vm) -> Prediction:
        prediction = Prediction(
            tuple(self.simulate(vm, case) for case in Case), True, self.fit.pause_seen
        )
        if not prediction.marginal:
            return prediction
        bounds = (self.simulate(vm, dirtying=case) for case in (Case.BEST, Case.WORST))
        verdicts = {bool(bound and bound.converges) for bound in bounds}
        return replace(prediction, decided=verdicts == {prediction.converges})

    def simulate(
        self, vm: Vm, case: Case = Case.LIKELY, share: float = 1, dirtying: Case | None = None
    ) -> Simulation | None:
        """Predicts one VM's migration, at the `share` of its rate that other migrations leave."""
        assert vm.dirtying
        fit, limit_s = self.fit, self.settings.downtime_limit_ms / 1000
        given = rounds.Conditions(
            self.first_round_bytes(vm),
            vm.dirtying[case if dirtying is None else dirtying],
            self.throughput.rate[case] * share,
            self.rules.counted_gib(vm.memory_bytes, vm.local_disk_bytes),
            self.scan_s(vm, case),
            self.disk_s(vm.local_disk_bytes, case, share),
            pessimistic=case is Case.WORST,
        )
        if not (stream := rounds.simulate(given, self.rules)):
            return None
        stream_s, last_round_s = stream.seconds, stream.last_round_s
        if vm.past:
            stream_s = max(stream_s, self._past_stream_s(vm, case) / share)
        if case is Case.WORST and not fit.fixed_rounds:
            # QEMU may stop the guest as soon as the rest fits, so the pause can reach the limit.
            last_round_s = max(last_round_s, min(max(limit_s, stream.limit_s), stream_s))
        return Simulation(
            self.fixed_s[case] + given.disk_s + stream_s,
            self.fixed_s[case],
            stream.sent_bytes,
            last_round_s + self.switchover_s[case],
            stream.last_round_s <= limit_s * (1 + 1e-9),
            stream.throttle_pct,
        )

    def converging_limit_ms(self, vm: Vm) -> int:
        """Returns a downtime limit with which even the worst case converges unthrottled.

        A platform may double the limit or give up before then, so its rules are simulated too.
        """
        assert vm.dirtying
        needed_s = vm.dirtying.most.settles_at_s(self.throughput.rate.worst)
        if self.fit.fixed_rounds and (forced := self.simulate(vm, Case.WORST)):
            needed_s = forced.pause_s - self.switchover_s.worst
        limit_ms = _rounded_up(1000 * needed_s)
        if min(self.rules.doubling_rises, self.rules.timeout_s_per_gib) == math.inf:
            return limit_ms
        limit_ms = max(limit_ms, self.settings.downtime_limit_ms)
        while limit_ms <= MOST_LIMIT_MS:
            prediction = self.with_settings(downtime_limit_ms=limit_ms).predict(vm)
            if prediction.converges and prediction.converges_in(Case.WORST):
                break
            limit_ms = _rounded_up(_LIMIT_STEP * limit_ms)
        return limit_ms

    def may_rekey(self, vm: Vm) -> bool:
        """Tells whether a VM may send enough for GnuTLS to change the key of a single channel."""
        worst = self.simulate(vm, Case.WORST) if vm.dirtying else None
        return worst is None or worst.sent_bytes >= REKEY_BYTES

    def timeout_s(self, vm: Vm) -> float | None:
        """Returns the time after which the platform gives up, if it ever does."""
        gib = self.rules.counted_gib(vm.memory_bytes, vm.local_disk_bytes)
        return seconds if (seconds := self.rules.timeout_s_per_gib * gib) < math.inf else None

    def first_round_bytes(self, vm: Vm) -> float:
        """Returns round 1's size: non-zero pages, or all memory for Xen or duration-only fits."""
        return vm.memory_bytes if self.fit.by_size or self.fit.fixed_rounds else vm.data_bytes

    def scan_s(self, vm: Vm, case: Case = Case.LIKELY) -> float:
        zero_bytes = vm.memory_bytes - self.first_round_bytes(vm)
        on_the_wire = self.throughput.rate[case] * PAGE_BYTES / _ZERO_PAGE_WIRE_BYTES
        return zero_bytes / min((self.fit.scan or ASSUMED_SCAN)[case], on_the_wire)

    def disk_s(self, disk_bytes: float, case: Case = Case.LIKELY, share: float = 1) -> float:
        rate = self.throughput.rate
        return disk_bytes / rate[case] / min(self.fit.disk_rate / rate.likely, share)

    def _past_stream_s(self, vm: Vm, case: Case) -> float:
        """Returns a lower bound on the stream's time, from the VM's completed migrations.

        Each migration shows how much data the VM held and, if through this tunnel, the time too.
        """
        times_s = []
        for past in vm.completed_migrations:
            data = min(past.sent_bytes, past.memory_bytes or vm.memory_bytes)
            own_s = past.total_s - self.fixed_s.likely - self.disk_s(past.disk_bytes)
            alike = past.name == self.fit.configuration.name
            times_s.append(max(data / self.throughput.rate.likely, own_s if alike else 0))
        if not times_s:
            return 0
        return Range(median(times_s), 0, max(times_s) * (1 + MARGIN))[case]


def _rounded_up(milliseconds: float) -> int:
    """Returns the next longer limit that has two significant digits."""
    needed_ms = math.floor(milliseconds) + 1
    step_ms: int = 10 ** max(len(str(needed_ms)) - 2, 0)
    return math.ceil(needed_ms / step_ms) * step_ms
