"""Words the advice's figures and codes, alike for every output."""

from collections.abc import Callable, Iterable, Iterator

from secmig.advice.choice import Ground, Option
from secmig.advice.fit import Limit
from secmig.advice.moves import Evidence
from secmig.advice.plan import DrainPlan, Outlook
from secmig.advice.prediction import Prediction, Predictor, Span
from secmig.advice.safety import Exclusion, Failures, Objection
from secmig.records.policy import MEANINGS, Weakness
from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.units import show_duration, show_size

REKEY_SIZE = f"{REKEY_BYTES / 1e9:.0f} GB"
EVIDENCE = {
    Evidence.OWN_MOVES: "its own moves",
    Evidence.MOVES: "your moves",
    Evidence.TRIALS: "trials",
    Evidence.CEILING: "a ceiling",
    Evidence.EMULATED: "emulated trials",
}
LIMITS = {
    Limit.LINK: "the link",
    Limit.TUNNEL: "one stream's rate",
    Limit.CPU: "the hosts' CPU",
    Limit.DIRTYING: "dirtying",
    Limit.FIXED_TIME: "fixed time",
    Limit.COMMAND: "your command",
    Limit.UNKNOWN: "the link measured",
}
GROUNDS = {
    Ground.NO_REKEYING: f"which can crash QEMU after {REKEY_SIZE} on its one channel",
    Ground.CONVERGES: "which does not converge",
    Ground.NOT_MARGINAL: "which may not converge",
    Ground.REAL_MOVES: "which none of your real moves used",
    Ground.AUDITED: "whose wire was not audited",
    Ground.NOT_CBC: "whose CBC mode is a legacy one",
    Ground.SETTABLE: "for which no platform has a setting",
    Ground.EVIDENCE: "which rests on weaker evidence",
    Ground.QUICKER: "which is slower",
    Ground.SIMPLER: "which is about as quick, but no simpler or stronger",
}
FITS = {True: "go", False: "no-go", None: "undecided"}
_OBJECTIONS = {
    Objection.UNKNOWN_TUNNEL: "its tunnel is unknown: name it with `secmig import --tunnel`",
    Objection.NOT_ENCRYPTED: "not encrypted",
    Objection.NOT_SHOWN_ENCRYPTED: "not known to be encrypted",
    Objection.CIPHER_UNSEEN: "the cipher that it negotiated was not seen: name one",
    Objection.WEAK: "weak, since {}",
    Objection.FAILED_PROOF: "it failed a proof: {}",
    Objection.CRASHED: "{}",
    Objection.NO_SETTING: "the platform has no safe setting for {}",
}


def printable(text: object) -> str:
    """Keeps a name or a reason from steering a terminal, or from starting a line."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def duration(seconds: float) -> str:
    if 90 <= seconds < 600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.1f} s" if seconds < 10 else show_duration(seconds)


def pause(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1e3 else duration(milliseconds / 1e3)


def limit(milliseconds: float) -> str:
    """Gives a downtime limit exactly, since a rounded one might not do."""
    return f"{milliseconds:g} ms" if milliseconds < 1000 else f"{milliseconds / 1000:g} s"


def ranged(span: Span, show: Callable[[float], str] = duration, endless: str = "never") -> str:
    if span.low is None:
        return endless
    value, low, high = (
        endless if x is None else show(x) for x in (span.value, span.low, span.high)
    )
    return f"{value} ({low} to {high})"


def name(predictor: Predictor) -> str:
    settings = predictor.settings
    return predictor.fit.configuration.on_channels(settings.channels).name


def label(option: Option, plan: DrainPlan) -> str:
    """Returns an option's name, with whatever else tells it from the others."""
    own, parts = option.fit.configuration, [name(option.predictor)]
    alike = [x.fit.configuration for x in plan.options if x.fit.configuration.name == own.name]
    for field in ("driver", "hypervisor", "route"):
        if (level := getattr(own, field)) and any(getattr(x, field) != level for x in alike):
            parts.append(str(level))
    if option.predictor.settings.as_today:
        parts.append("as today")
    elif option.predictor.settings.auto_converge:
        parts.append("auto-converge")
    return ", ".join(parts)


def failures(failed: Failures) -> str:
    return (
        f"{failed.count:,} of its {counted(failed.attempts, 'migration')} failed: {failed.reason}"
    )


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


def needs(outlook: Outlook, plan: DrainPlan) -> list[str]:
    """Returns what stands in a VM's way, and then each remedy, with the most promising first."""
    if not outlook.vm.dirtying:
        return [f"It was not measured: {outlook.vm.reason}."]
    if not plan.chosen:
        return ["It needs a safe tunnel, and the sources hold none."]
    return list(_remedies(outlook, plan)) if outlook.remedies else []


def _remedies(outlook: Outlook, plan: DrainPlan) -> Iterator[str]:
    vm, prediction, remedies = outlook.vm, outlook.prediction, outlook.remedies
    assert plan.chosen and prediction and remedies
    predictor, platform = plan.chosen.predictor, plan.chosen.predictor.platform
    observed = prediction.rests_on is Evidence.OWN_MOVES
    if observed and (stalled := [move for move in vm.past if not move.completed]):
        longest = duration(max(move.total_s for move in stalled))
        share = f"{len(stalled)} of {counted(len(vm.past), 'past move')}"
        yield f"It did not converge in {share}, after up to {longest}."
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
    if remedies.channels:
        yield f"Use about {remedies.channels} channels, each with a free core on both hosts."
    if sure_ms := remedies.sure_limit_ms:
        gain = "would slow it less" if prediction.surely_ends else "is sure to do"
        likely_ms = remedies.likely_limit_ms
        likely = f" About {limit(likely_ms)} would probably do." if likely_ms else ""
        yield f"A downtime limit of {limit(sure_ms)} {gain}.{likely}"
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
    elif remedies.postcopy:
        how = f" For that, {platform.abilities.postcopy}." if platform else ""
        sent = show_size(remedies.postcopy.sent_bytes)
        yield (
            f"Post-copy would send {sent} in {duration(remedies.postcopy.total_s)}, but the guest "
            f"stalls on each missing page, and a crash then loses the VM.{how}"
        )
