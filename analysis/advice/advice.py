"""Trials and a VM in; predictions, one recommendation and its settings out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from secmig.analysis import trust, words
from secmig.analysis.advice import amounts, channels, notes, rekey_risks, remedies, safety
from secmig.analysis.advice.choice import Option, choose, fitted_trials
from secmig.analysis.advice.fit import fit
from secmig.analysis.advice.platforms import PLATFORMS, Platform, Wanted
from secmig.analysis.advice.prediction import Predictor
from secmig.analysis.advice.vm import Vm
from secmig.analysis.sources import Sources
from secmig.analysis.trials import moves_disk, rank
from secmig.platforms.steps import PrintedSteps, Step


@dataclass(frozen=True)
class Advice:
    vm: Vm
    platform: Platform | None
    options: Sequence[Option]
    #: The best that is allowed. It is recommended only if it converges.
    best: Option | None
    verdict: str
    remedies: Sequence[str]
    warnings: Sequence[str]
    #: Null where there are no settings to print.
    wanted: Wanted | None

    @cached_property
    def _printed(self) -> PrintedSteps | None:
        return self.platform.settings(self.wanted) if self.platform and self.wanted else None

    @property
    def settings(self) -> str | None:
        return self._printed.text if self._printed else None

    @property
    def steps(self) -> Sequence[Step]:
        return self._printed.steps if self._printed else []

    @property
    def recommended(self) -> Option | None:
        return self.best if self.best and self.best.prediction.converges else None

    def document(self) -> dict[str, object]:
        return {
            "vm": self.vm.document(),
            "platform": self.platform.name if self.platform else None,
            "verdict": self.verdict,
            "recommended": self._row(self.recommended) if self.recommended else None,
            "fallback": self._row(self.best) if self.best and not self.recommended else None,
            "remedies": self.remedies,
            "settings": self.settings,
            "steps": [asdict(each) for each in self.steps],
            "warnings": self.warnings,
            "predictions": [self._row(each) for each in self.options],
        }

    def _row(self, option: Option) -> dict[str, object]:
        return {
            **asdict(option.configuration),
            "cipher": option.safety.cipher,
            "audited": option.safety.audited,
            "unknown_proofs": option.safety.unknown,
            "excluded": option.excluded,
            "trials": len(option.fit.trials),
            **asdict(option.prediction),
            "extrapolations": notes.extrapolations(option, self.vm),
        }


def advise(
    sources: Sources, vm: Vm, platform: Platform | None = None, others: Sequence[Vm] = ()
) -> Advice:
    """The `others` share the settings, so the choice must not crash for any of them either."""
    if platform:
        platform.check(vm)
    options = _options(sources, vm, platform, others)
    best = choose(options)
    rescue = best is not None and not best.prediction.converges
    tunnel = best if best and not best.configuration.is_command else None
    wanted = _wanted(tunnel, options, vm, platform) if tunnel else None
    warnings = [*rekey_risks.seen(sources.trials), *_warnings(sources, options, best, vm, platform)]
    if best and wanted:
        warnings += rekey_risks.warnings(best, [vm, *others], platform, wanted.way.channels)
    return Advice(
        vm,
        platform,
        options,
        best,
        _verdict(best, options, platform),
        list(remedies.remedies(best, options, vm, platform)) if best and rescue else [],
        warnings,
        wanted,
    )


def _options(
    sources: Sources, vm: Vm, platform: Platform | None, others: Sequence[Vm]
) -> list[Option]:
    fits = fit(sources.trials, sources.series)
    ways = [each.configuration for each in fits]
    options = []
    for each, way in zip(fits, ways, strict=True):
        judged = safety.judge(way, sources.trials, each.emulated_trials)
        excluded = judged.objection or (platform.lack(each, judged.cipher) if platform else None)
        model = platform.model if platform and not way.is_command else None
        predictor = Predictor(each, vm.link_mbit_s, model)
        option = Option(way.label(ways), predictor, predictor.predict(vm), judged, excluded)
        may_rekey = any(map(option.rekeys_with, [vm, *others]))
        able = [name for name, own in PLATFORMS.items() if not own.lack(each, judged.cipher)]
        options.append(replace(option, may_rekey=may_rekey, platforms=able))
    return sorted(
        options,
        key=lambda each: (rank(each.configuration.tunnel), each.configuration.channels, each.label),
    )


def _warnings(
    sources: Sources,
    options: Sequence[Option],
    best: Option | None,
    vm: Vm,
    platform: Platform | None,
) -> list[str]:
    fitted = fitted_trials(options)
    warnings = trust.emulation(sources, fitted)
    if len(unlike := trust.machines(sources, fitted)) > 1:
        warnings.append(f"These trials come from unlike machines: {'; '.join(unlike)}.")
    warnings += notes.failed_tunnels(sources.trials, options)
    if disks := sources.trials.measured.keep(moves_disk):
        warnings.append(
            "Throughput is fitted on memory alone, which leaves out "
            f"{words.count(len(disks), 'trial')} that moved a disk."
        )
    if best:
        warnings += [*notes.cautions(best, vm), *dict.fromkeys(notes.other_routes(best, options))]
    if best and platform and platform.remark and not best.configuration.is_command:
        warnings.append(platform.remark)
    return warnings


def _wanted(best: Option, options: Sequence[Option], vm: Vm, platform: Platform | None) -> Wanted:
    way, converges = best.configuration, best.prediction.converges
    estimate = None if converges else channels.needed(best, options, vm, platform)
    advised = min(estimate.channels, channels.MOST_UNMEASURED) if estimate else 1
    widened = way.on_channels(max(way.channels, advised, 2 if best.may_rekey else 1))
    return Wanted(
        widened,
        best.safety.cipher,
        vm.downtime_limit_ms,
        rescue=not (converges and best.prediction.decided),
        measured_channels=way.channels,
        drops_xbzrle=widened.compression != way.compression,
        local_disks=bool(vm.local_disk_bytes),
    )


def _verdict(best: Option | None, options: Sequence[Option], platform: Platform | None) -> str:
    if best is None and all(each.configuration.is_command for each in options):
        return (
            "No recommendation: none of your commands was shown to be safe. "
            "Try one that encrypts with `secmig audit`, and add it to the study."
        )
    if best is None:
        where = f" that {platform.name} can use" if platform else ""
        example = (platform or PLATFORMS["libvirt"]).example
        return (
            f"No recommendation: the sources hold no safe configuration{where}. "
            f"Measure one, such as {example}."
        )
    verdict = _choice(best, platform)
    if best.configuration.is_command:
        return f"{verdict} It is your own command, so there are no settings to print."
    if platform:
        return verdict
    if best.platforms:
        return f"{verdict} Add --for {' or '.join(best.platforms)} to print its settings."
    return f"{verdict} No platform has settings for it: add --for to choose among those that do."


def _choice(best: Option, platform: Platform | None) -> str:
    prediction = best.prediction
    plainly = best.configuration.in_words(best.safety.cipher)
    chosen = f"{best.name}. That is {plainly}." if plainly else f"{best.name}."
    throttled = f" Auto-converge slows the guest by up to {prediction.throttle_pct}%."
    chosen += throttled * bool(prediction.throttle_pct)
    if not prediction.decided:
        sure = f"a downtime limit of {amounts.limit(prediction.sure_downtime_ms)}"
        sure = sure if prediction.sure_is_settable else "no downtime limit"
        chosen += f" The readings cannot decide whether it converges; {sure} is sure to do."
    if prediction.converges:
        return f"Recommended: {chosen}"
    if platform and best.ends_regardless:
        return (
            f"Nothing safe will converge within this downtime limit. {platform.name.title()} "
            f"raises the limit until the migration ends, with a pause of about "
            f"{amounts.pause(prediction.downtime_ms.value or 0)}. Build on {chosen}"
        )
    scope = f" on {platform.name}" if platform else ""
    outlook = "will" if prediction.decided else "is likely to"
    return f"Nothing safe {outlook} converge{scope} at the speeds measured. Build on {chosen}"
