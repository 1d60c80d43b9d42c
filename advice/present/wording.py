"""Formats the advice's numbers and codes, for every kind of output."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

from secmig.advice.choice import Candidate, Drawback
from secmig.advice.drain import Verdict
from secmig.advice.fit import MARGIN
from secmig.advice.link import LimitedBy
from secmig.advice.migrations import Evidence
from secmig.advice.plan import DrainPlan
from secmig.advice.prediction import Forecast, Prediction, Predictor
from secmig.advice.remedies import find_remedies
from secmig.advice.safety import Exclusion, Failures, Objection
from secmig.advice.vm import Vm
from secmig.records.display.blocks import Badge, Number, Tone
from secmig.records.display.text import count
from secmig.records.policy import MEANINGS, Weakness
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.units import show_duration, show_size

REKEY_SIZE = f"{REKEY_BYTES / 1e9:.0f} GB"
EVIDENCE = {
    Evidence.MOVES: "your moves",
    Evidence.TRIALS: "trials",
    Evidence.CEILING: "a ceiling",
    Evidence.EMULATED: "emulated trials",
}
BOTTLENECKS = {
    LimitedBy.LINK: "the link",
    LimitedBy.TUNNEL: "one stream's rate",
    LimitedBy.CPU: "the hosts' CPU",
    LimitedBy.DIRTYING: "dirtying",
    LimitedBy.FIXED_TIME: "fixed time",
    LimitedBy.COMMAND: "your command",
    LimitedBy.UNKNOWN: "the link measured",
}
DRAWBACKS = {
    Drawback.REKEYS: f"can crash QEMU after {REKEY_SIZE} on its one channel",
    Drawback.DOES_NOT_CONVERGE: "does not converge",
    Drawback.MARGINAL: "may not converge",
    Drawback.NOT_IN_USE: "none of your real moves used",
    Drawback.UNAUDITED: "was not audited",
    Drawback.CBC: "uses the legacy CBC mode",
    Drawback.NO_PLATFORM: "no platform has a setting for",
    Drawback.WEAKER_EVIDENCE: "rests on weaker evidence",
    Drawback.SLOWER: "is slower",
    Drawback.NO_SIMPLER: "is about as quick, but no simpler or stronger",
}
VERDICTS = {
    Verdict.GO: Badge("go", Tone.GOOD),
    Verdict.UNDECIDED: Badge("undecided", Tone.DOUBTFUL),
    Verdict.NO_GO: Badge("no-go", Tone.BAD),
}
_OBJECTIONS = {
    Objection.UNKNOWN_TUNNEL: "its tunnel is unknown: name it with `secmig import --tunnel`",
    Objection.NOT_ENCRYPTED: "not encrypted",
    Objection.NOT_SHOWN_ENCRYPTED: "not known to be encrypted",
    Objection.CIPHER_UNSEEN: "the cipher that it negotiated was not seen: name one",
    Objection.WEAK: "weak, since {}",
    Objection.FAILED_PROOF: "it failed a proof: {}",
    Objection.FAILED_MIGRATIONS: "{}",
    Objection.NO_SETTING: "the platform has no safe setting for {}",
}


def duration(seconds: float) -> str:
    if 90 <= seconds < 600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.1f} s" if seconds < 10 else show_duration(seconds)


def pause(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1e3 else duration(milliseconds / 1e3)


def limit(milliseconds: float) -> str:
    """Formats a downtime limit exactly, since a VM might not converge at a rounded one."""
    return f"{milliseconds:g} ms" if milliseconds < 1000 else f"{milliseconds / 1000:g} s"


def ranged(forecast: Forecast, show: Callable[[float], str] = duration) -> Number:
    if forecast.value is None or forecast.low is None:
        return Number("never")
    if forecast.high is None:
        return Number(show(forecast.value), "(no upper bound)")
    return Number(show(forecast.value), f"({show(forecast.low)} to {show(forecast.high)})")


def name(predictor: Predictor) -> str:
    return predictor.fit.configuration.on_channels(predictor.settings.channels).name


def label(candidate: Candidate, plan: DrainPlan) -> str:
    """Returns a candidate's name, plus the driver, hypervisor, route or tuning that is distinct."""
    configuration, parts = candidate.fit.configuration, [name(candidate.predictor)]
    others = [other.fit.configuration for other in plan.candidates]
    for field in ("driver", "hypervisor", "route"):
        levels = {getattr(other, field) for other in others if other.name == configuration.name}
        if getattr(configuration, field) and len(levels) > 1:
            parts.append(getattr(configuration, field))
    if candidate.predictor.settings.as_today:
        parts.append("as today")
    elif candidate.predictor.settings.auto_converge:
        parts.append("auto-converge")
    return ", ".join(parts)


def failures(failures: Failures) -> str:
    failed, attempts, reason = failures
    return f"{failed:,} of its {count(attempts, 'migration')} failed: {reason}"


def past_times(vm: Vm) -> str:
    times_s = sorted(past.total_s for past in vm.completed_migrations)
    parts = [" to ".join(dict.fromkeys(map(duration, times_s[:1] + times_s[-1:])))]
    if unfinished := sum(not past.completed for past in vm.past):
        parts.append(f"{unfinished} unfinished")
    return ", ".join(filter(None, parts))


def exclusion(excluded: Exclusion | None) -> str | None:
    if excluded is None:
        return None
    cause = excluded.cause
    if isinstance(cause, Weakness):
        cause = MEANINGS[cause]
    elif isinstance(cause, Failures):
        cause = failures(cause)
    return _OBJECTIONS[excluded.objection].format(cause)


def finishes(prediction: Prediction | None) -> str:
    if prediction is None:
        return "unknown"
    if not prediction.decided:
        return "undecided"
    if prediction.converges and prediction.throttle_pct:
        return "throttled"
    if prediction.converges:
        return "likely" if prediction.marginal else "yes"
    return "forced" if prediction.ends else "no"


def needs(vm: Vm, plan: DrainPlan) -> list[str]:
    """Lists what blocks a go verdict for this VM, and then the remedies, best first."""
    notes = []
    if vm.last_migration_unfinished:
        notes.append("Its last migration did not finish: find out why, and move it on its own.")
    if vm.unsized_disks:
        notes.append(f"The size of its local disks ({vm.unsized_disks}) is missing from the list.")
    if not vm.dirtying:
        return [*notes, f"It was not measured: {vm.reason}."]
    if not plan.chosen:
        return [*notes, "It needs a safe tunnel, and the sources hold none."]
    if plan.chosen.fit.by_size and vm.local_disk_bytes:
        notes.append("No migration counted its bytes, so nothing bounds the time of its disk.")
    return [*notes, *_remedies(vm, plan.chosen.predictor, plan)]


def disagreements(vm: Vm, plan: DrainPlan) -> Iterator[str]:
    """Says where a VM's past migrations contradict the list or the model."""
    if not (plan.chosen and vm.dirtying and vm.past):
        return
    last = vm.past[-1]
    if last.memory_bytes and abs(last.memory_bytes / vm.memory_bytes - 1) > MARGIN:
        yield f"It had {show_size(last.memory_bytes)} of memory in its last migration."
    if last.disk_bytes:
        yield f"Its last migration copied {show_size(last.disk_bytes)} of disk, which is counted."
    if times_s := [past.total_s for past in vm.completed_migrations]:
        modelled = plan.chosen.predictor.predict(replace(vm, past=())).total_time_s
        low_s, high_s = modelled.low or 0, modelled.high or modelled.value
        if not (modelled.value and high_s and low_s <= median(times_s) <= high_s):
            yield (
                f"Its past migrations ({past_times(vm)}) disagree with the model, which gives: "
                f"{ranged(modelled)}. The worse is taken."
            )


def _remedies(vm: Vm, predictor: Predictor, plan: DrainPlan) -> Iterator[str]:
    prediction, platform = plan.vms[vm], predictor.platform
    if not (prediction and (remedies := find_remedies(vm, prediction, predictor, plan.wider))):
        return
    if remedies.channels:
        yield f"Use about {remedies.channels} channels, each with a free core, and measure them."
    if not prediction.ends and platform and (timeout_s := predictor.timeout_s(vm)):
        yield f"{platform.name.title()} gives up after {timeout_s:,.0f} s."
    if prediction.throttle_pct:
        yield f"Auto-converge slows it by up to {prediction.throttle_pct}%."
    if prediction.ends and not prediction.converges:
        yield f"It ends only with a pause of about {pause(prediction.downtime_ms.value or 0)}."
    elif not prediction.decided:
        yield "Its readings cannot decide whether it converges."
    elif prediction.marginal:
        yield "It converges at one end of its range only."
    if sure_ms := remedies.converging_limit_ms:
        gain = "would slow it less" if prediction.total_time_s.high else "is sure to do"
        yield f"A downtime limit of {limit(sure_ms)} {gain}."
    elif prediction.marginal or not prediction.converges:
        yield "Move it at a quieter time, or on a faster path: raising the limit is no sure help."
    if throttled := remedies.auto_converge:
        yield (
            f"Auto-converge would end it in {duration(throttled.total_s)}, and slow it by up to "
            f"{throttled.throttle_pct}%."
        )
    if remedies.postcopy_rekeys:
        yield (
            f"Do not use post-copy: after {REKEY_SIZE} on its one channel, GnuTLS rekeying can "
            "crash QEMU and lose the VM."
        )
    elif postcopy := remedies.postcopy:
        how = f" For that, {platform.abilities.postcopy}." if platform else ""
        yield (
            f"Post-copy would send {show_size(postcopy.sent_bytes)} in {duration(postcopy.total_s)}"
            f", but the guest stalls on each missing page, and a crash then loses the VM.{how}"
        )
