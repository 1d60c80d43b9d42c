"""Extracts the migrations from the loaded trials, with the figures that `advise` needs."""

import math
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import pandas as pd

from secmig.advice.vm import PastMigration
from secmig.analysis.load.frames import among, column, numbers, rows
from secmig.analysis.load.sources import Sources
from secmig.platforms.logs import UNKNOWN_TUNNEL
from secmig.records.columns.imported import RecordSource
from secmig.records.trial import Outcome, Series
from secmig.records.tunnel import tunnel_name
from secmig.records.units import PAGE_BYTES

BYTES_PER_MBIT = 1e6 / 8
#: Trials with the same transport and these columns have the same stream under any driver.
_ALIKE = ("cipher_seen", "channels", "compression", "hypervisor", "route", "link_mbit_s", "mode")
#: A larger difference in time between two such trials is not just start-up time.
_LONGEST_START_S = 10


class Evidence(StrEnum):
    """A prediction's source, best first: real migrations, trials, guestless or emulated trials."""

    MOVES = "moves"
    TRIALS = "trials"
    CEILING = "ceiling"
    EMULATED = "emulated"

    @property
    def rank(self) -> int:
        return list(Evidence).index(self)


@dataclass(frozen=True)
class Configuration:
    """A tunnel with its tuning, and where it was measured. Each configuration has one fit."""

    tunnel: str
    channels: int = 1
    compression: str = "none"
    driver: str | None = None
    hypervisor: str | None = None
    route: str | None = None
    evidence: Evidence = Evidence.TRIALS

    @cached_property
    def name(self) -> str:
        """Returns the tunnel with its channels and compression: all that an operator chooses."""
        channels = [f"{self.channels} channels"] if self.channels > 1 else []
        compression = [self.compression] if self.compression != "none" else []
        return ", ".join([self.tunnel, *channels, *compression])

    @property
    def is_command(self) -> bool:
        return tunnel_name(self.tunnel).is_command

    def on_channels(self, channels: int) -> "Configuration":
        """Changes the number of channels. QEMU does not apply xbzrle on more than one."""
        lost = channels > 1 and self.compression == "xbzrle"
        return replace(self, channels=channels, compression="none" if lost else self.compression)


def migrations(sources: Sources) -> pd.DataFrame:
    """Returns a row for each attempted migration, indexed like `sources.trials`."""
    trials = sources.trials
    kinds = among(trials, "kind", "migration", "throughput", "convergence", None)
    skipped = among(trials, "outcome", Outcome.UNSUPPORTED) & column(trials, "vm").isna()
    trials = trials[kinds & ~skipped]
    outside_ms = numbers(trials, "downtime_observed_ms").fillna(
        numbers(trials, "downtime_round_trip_ms")
    )
    started = column(trials, "started").astype(str)
    route = column(trials, "route").astype("string").fillna(column(trials, "host").astype("string"))
    table = pd.DataFrame(
        {
            "configuration": _configurations(trials),
            "vm": column(trials, "vm").astype(object).map(str, na_action="ignore"),
            "source": route.str.split("->").str[0].fillna(""),
            "started": pd.to_datetime(started, format="ISO8601", utc=True, errors="coerce"),
            "audit": among(trials, "record_source", RecordSource.AUDIT),
            "completed": among(trials, "outcome", Outcome.COMPLETED),
            "not_converged": among(trials, "outcome", Outcome.NOT_CONVERGED),
            "failed": among(trials, "outcome", Outcome.FAILED, Outcome.UNSUPPORTED),
            "fault_injected": ~among(trials, "fault", None, "none"),
            # The model has no term for these, so such a trial would mislead its fit.
            "altered": (numbers(trials, "latency_ms") > 0)
            | (numbers(trials, "loss_pct") > 0)
            | ~among(trials, "qemu_settings", None, "default"),
            "concurrent": numbers(trials, "concurrent") > 1,
            "postcopy": among(trials, "mode", "postcopy"),
            "auto_converge": among(trials, "auto_converge", True),
            "saturated": among(trials, "machine_saturated", True),
            "link_mbit_s": numbers(trials, "link_mbit_s").fillna(math.inf),
            "limit_ms": numbers(trials, "downtime_limit_ms"),
            "memory_bytes": numbers(trials, "memory_bytes"),
            "disk_bytes": numbers(trials, "disk_bytes").fillna(0),
            "disk_s": numbers(trials, "disk_time_s"),
            "sent_bytes": numbers(trials, "bytes_sent"),
            "remaining_bytes": numbers(trials, "remaining_bytes"),
            "zero_bytes": numbers(trials, "zero_pages").fillna(0) * PAGE_BYTES,
            "total_s": numbers(trials, "total_time_s"),
            "fixed_s": _fixed_s(trials, sources),
            "stated_bytes_per_s": numbers(trials, "bandwidth_mbit_s") * BYTES_PER_MBIT,
            "scan_bytes_per_s": numbers(trials, "zero_scan_bytes_per_s"),
            "cpu_bytes_per_s": _cpu_bytes_per_s(trials),
            "resent_bytes": numbers(trials, "dirty_pages") * PAGE_BYTES,
            "rounds": numbers(trials, "rounds"),
            "outside_pause_s": outside_ms / 1000,
            "reported_pause_s": numbers(trials, "downtime_reported_ms") / 1000,
            # Xen has no downtime limit, and stops the guest after a number of rounds.
            "fixed_rounds": among(trials, "hypervisor", "xen") & column(trials, "guest").isna(),
        }
    )
    data = numbers(trials, "pages_sent") * PAGE_BYTES - table.zero_bytes
    data = data.fillna(numbers(trials, "size_bytes"))
    compressed = ~among(trials, "compression", None, "none") & (data > 0) & (table.sent_bytes > 0)
    return table.assign(compression_ratio=(data / table.sent_bytes).where(compressed, 1.0))


def history(table: pd.DataFrame) -> dict[str, list[PastMigration]]:
    """Returns each VM's past migrations, oldest first, keyed by its name in lower case."""
    named = table[table.vm.notna() & ~table.fault_injected]
    named = named.sort_values("started", kind="stable", na_position="first")
    names = [configuration.name for configuration in named.configuration]
    named = named.assign(name=names, order=range(len(named)))
    by_vm: dict[str, list[PastMigration]] = {}
    for values in named[list(PastMigration._fields)].fillna(0).itertuples(index=False):
        past = PastMigration(*values)
        by_vm.setdefault(past.vm.lower(), []).append(past)
    return by_vm


def any_unnamed(table: pd.DataFrame) -> bool:
    """Tells whether one of the operator's own migrations names no VM."""
    unnamed = table.configuration[table.vm.isna() & ~table.audit]
    return any(configuration.evidence is Evidence.MOVES for configuration in unnamed)


def _configurations(trials: pd.DataFrame) -> pd.Series:
    tunnel = column(trials, "tunnel").astype(object).fillna(UNKNOWN_TUNNEL).astype(str)
    logged = among(trials, "record_source", RecordSource.LOG) | (tunnel == UNKNOWN_TUNNEL)
    # A user's own table has no source. It holds real migrations if it names VMs or counts no bytes.
    typed = trials.filter(["record_source", "trial", "hypervisor"]).isna().all(axis=1)
    counted = trials.filter(["bytes_sent", "bandwidth_mbit_s"]).notna().any(axis=1)
    named = trials.filter(["vm", "platform_time_s"]).notna().any(axis=1)
    evidence = pd.Series(Evidence.TRIALS.value, trials.index).case_when(
        [
            (among(trials, "kind", "throughput"), Evidence.CEILING.value),
            (among(trials, "emulated", True), Evidence.EMULATED.value),
            (logged | (typed & (named | ~counted)), Evidence.MOVES.value),
        ]
    )
    names = [field.name for field in fields(Configuration)]
    levels = trials.assign(tunnel=tunnel, evidence=evidence).reindex(columns=names)
    shared: dict[tuple[Any, ...], Configuration] = {}
    keys: list[tuple[Any, ...]] = [tuple(row.values()) for row in rows(levels)]
    for key in set(keys):
        name, channels, compression, driver, hypervisor, route, basis = key
        count = int(channels) if isinstance(channels, int | float) and channels > 1 else 1
        shared[key] = Configuration(
            name, count, compression or "none", driver, hypervisor, route, Evidence(basis)
        )
    return pd.Series([shared[key] for key in keys], trials.index, dtype=object)


def _fixed_s(trials: pd.DataFrame, sources: Sources) -> pd.Series:
    """Returns the seconds of each migration in which no data was sent, or NaN if unknown."""
    total_s, sent = numbers(trials, "total_time_s"), numbers(trials, "bytes_sent")
    # libvirt's total includes starting the destination, so derive stream time from the rate.
    libvirt = among(trials, "driver", "libvirt")
    reported_s = numbers(trials, "total_time_reported_s")
    stream_s = reported_s.where(~libvirt & (reported_s > 0))
    if sources.runs:
        sampled = trials[libvirt & (sent > 0)]
        for index, row in zip(sampled.index, rows(sampled), strict=True):
            stream_s[index] = sent[index] / _sampled_bytes_per_s(sources.series(row), sent[index])
    # An export has no samples, but may hold the same stream with QEMU driven directly.
    carrier = column(trials, "tunnel").astype(str).map(lambda level: tunnel_name(level).transport)
    alike = trials.filter(_ALIKE).assign(carrier=carrier).astype(str)
    direct = (sent / stream_s).where(~libvirt)
    direct_s = sent / direct.groupby([alike[name] for name in alike]).transform("median")
    stream_s = stream_s.fillna(direct_s.where(libvirt & (total_s - direct_s < _LONGEST_START_S)))
    # Both times include a disk's copy, and only a log tells that apart from the fixed time.
    has_disk = numbers(trials, "disk_bytes") > 0
    logged_s = numbers(trials, "platform_time_s") - numbers(trials, "disk_time_s").where(
        has_disk, 0
    )
    return logged_s.fillna((total_s - stream_s).mask(has_disk)).clip(lower=0)


def _sampled_bytes_per_s(series: Series | None, sent_bytes: float) -> float:
    samples = series.samples if series else ()
    flowing = [sample for sample in samples if 0 < sample.bytes_sent < sent_bytes]
    if not flowing or (between := flowing[-1].bytes_sent - flowing[0].bytes_sent) < sent_bytes / 4:
        return math.nan
    return between / (flowing[-1].time_s - flowing[0].time_s)


def _cpu_bytes_per_s(trials: pd.DataFrame) -> pd.Series:
    """Estimates the migration rate at which the busier host would use all of its cores."""
    ends = [
        numbers(trials, f"{end}_cores") / numbers(trials, f"{end}_cpu_s")
        for end in ("source", "destination")
    ]
    rate = pd.concat(ends, axis=1).min(axis=1) * numbers(trials, "bytes_sent")
    return rate.where((rate > 0) & (rate < math.inf))
