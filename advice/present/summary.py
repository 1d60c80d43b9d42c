"""States a plan's answer, its reasons, and what an operator must know before acting on it."""

import math
from collections.abc import Iterator

from secmig.advice.choice import Candidate
from secmig.advice.drain import Verdict, verdict
from secmig.advice.fit import ASSUMED_SCAN
from secmig.advice.link import LimitedBy
from secmig.advice.migrations import Evidence
from secmig.advice.plan import DrainPlan
from secmig.advice.present import wording
from secmig.advice.present.wording import REKEY_SIZE, duration, limit
from secmig.advice.remedies import can_add_channels
from secmig.advice.safety import Objection
from secmig.platforms.logs import UNKNOWN_TUNNEL
from secmig.platforms.table import PLATFORMS
from secmig.records.display.text import count, listing
from secmig.records.qemu_limits import ZLIB_0
from secmig.records.units import show_size

#: Warn of extrapolation if a VM has over this many times the data of any measured migration.
_FAR_LARGER = 2
_WILL_DRAIN = {
    Verdict.GO: "will drain",
    Verdict.UNDECIDED: "may or may not drain",
    Verdict.NO_GO: "cannot be expected to drain",
}


def answer(plan: DrainPlan) -> str:
    """Returns the verdict, or the drain time if there is no window, and then any caveats."""
    question, window_s, hosts = plan.question, plan.question.window_s, plan.hosts
    slowest = plan.hosts_by_urgency[0]
    if window_s:
        overall, bounds = plan.verdict(), duration(window_s)
        alike = sum(plan.verdict(host) is overall for host in hosts)
        if question.pause_ms:
            bounds += f" with pauses of at most {limit(question.pause_ms)}"
        first = (
            f"{wording.VERDICTS[overall].text.upper()}: {alike:,} of {count(len(hosts), 'host')} "
            f"{_WILL_DRAIN[overall]} within {bounds}."
        )
        high_s = max(host.total_time_s(host.schedule).high or math.inf for host in hosts)
        if overall is Verdict.UNDECIDED and window_s < high_s < math.inf:
            first += f" Allow {math.ceil(high_s / 60):,} min to cover the slow end."
    elif total_s := slowest.total_time_s(slowest.schedule).value:
        subject = "slowest host drains" if plan.is_drain else "VM migrates"
        first = f"The {subject} in about {duration(total_s)}."
    else:
        first = "No time can be predicted."
    return " ".join([first, *_caveats(plan)])


def _caveats(plan: DrainPlan) -> Iterator[str]:
    chosen, pause_ms = plan.chosen, plan.question.pause_ms
    objections = {
        candidate.safety.exclusion and candidate.safety.exclusion.objection
        for candidate in plan.candidates
    }
    if objections <= {Objection.NOT_ENCRYPTED, Objection.UNKNOWN_TUNNEL}:
        unknown = " that is known to be" if Objection.UNKNOWN_TUNNEL in objections else ""
        yield f"Nothing{unknown} encrypted was measured."
    elif None not in objections:
        yield "No safe encrypted configuration was measured."
    elif chosen and chosen.fit.configuration.evidence is Evidence.EMULATED:
        yield "This rests on emulated trials, which say little of real hosts."
    elif chosen and chosen.fit.pause_emulated and pause_ms:
        yield "The pauses rest on emulated trials."
    pauses = {Verdict.NO_GO: "will", Verdict.UNDECIDED: "may"}
    by_trouble: dict[str, list[str]] = {}
    for vm, prediction in plan.vms.items():
        troubles = {
            "did not finish a last migration": vm.last_migration_unfinished,
            "went unmeasured": not vm.dirtying,
            "must copy a disk of unknown size": vm.unsized_disks,
            "will not finish": prediction and not prediction.ends,
        }
        if prediction and prediction.ends and not pause_ms:
            troubles["will pause for longer than the limit"] = not prediction.converges
        elif prediction and prediction.ends and pause_ms:
            word = pauses.get(verdict(prediction.downtime_ms, pause_ms))
            troubles[f"{word} pause for longer than {limit(pause_ms)}"] = word
        for trouble in filter(troubles.get, troubles):
            by_trouble.setdefault(trouble, []).append(vm.name or "unnamed")
    for trouble, names in by_trouble.items():
        who = f"{count(len(names), 'VM')} ({listing(names, 3)})"
        yield f"{who if plan.vm_list.hardest.name else 'The VM'} {trouble}."
    if pause_ms and chosen and not chosen.fit.pause_seen:
        yield "No pause was timed from outside: add a `secmig audit` to the sources."
    if plan.vm_list.unreached:
        yield f"No survey reached {listing(map(str, plan.vm_list.unreached), 3)}."
    if unread := plan.vm_list.not_understood:
        yield f"The list's {listing(map(repr, unread))} was not understood, and could matter."
    if plan.hosts_with_unlisted:
        missing = listing(plan.unlisted_unfinished, 3)
        yield f"The list lacks {missing}, whose last migration did not finish."
    if plan.audit_failed:
        yield "The latest audit found plaintext or weak encryption."
    if chosen and (failed := plan.tunnels[chosen.fit.configuration.tunnel].unexplained_failures()):
        yield f"{count(failed.failed, 'migration')} failed for no known cause."


def recommendation(plan: DrainPlan) -> str:
    chosen, platform = plan.chosen, plan.question.platform
    if not chosen or chosen.safety.exclusion:
        where = f" that {platform.name} can use" if platform else ""
        example = (platform or PLATFORMS["libvirt"]).abilities.example_tunnel
        today = " The predictions are for your migrations as they are today." if chosen else ""
        if chosen and chosen.fit.configuration.tunnel == UNKNOWN_TUNNEL:
            return f"No recommendation, since the logs name no tunnel.{today}"
        return (
            f"No recommendation: the sources hold no safe configuration{where}. "
            f"Measure one, such as {example}.{today}"
        )
    name = wording.name(chosen.predictor)
    text = f"Recommended: {name}."
    if not chosen.prediction.converges:
        whom = plan.vm_list.hardest.name or "the VM"
        text = (
            f"Use {name}, and first choose one of the remedies for {whom}, which converges through "
            "no safe tunnel at the speeds measured."
        )
    if chosen.fit.configuration.is_command:
        return f"{text} It is your own command, so there are no settings to print."
    if platform:
        return text
    if chosen.platforms:
        return f"{text} Add --for {' or '.join(chosen.platforms)} to print its settings."
    return f"{text} No platform has settings for it: add --for to choose among those that do."


def reasons(plan: DrainPlan) -> Iterator[str]:
    """Says why this tunnel and these settings were chosen, and what the figures rest on."""
    if not (chosen := plan.chosen):
        return
    fit, predictor, settings = chosen.fit, chosen.predictor, chosen.predictor.settings
    if plan.rival:
        drawback = wording.DRAWBACKS[plan.rival[1]]
        yield f"It was chosen over {wording.label(plan.rival[0], plan)}, which {drawback}."
    elif not chosen.safety.exclusion:
        yield "It is the only configuration in the sources that is allowed."
    size = "memory, from durations alone" if fit.by_size else "data"
    fixed_s = round(predictor.fixed_s.likely, 1)
    fixed = f", after {duration(fixed_s)} of fixed time" if fixed_s else ""
    yield (
        f"It rests on {wording.EVIDENCE[fit.configuration.evidence]} (n = {len(fit.migrations):,})"
        f". A stream carries {show_size(round(chosen.rate))}/s of {size}{fixed}."
    )
    if can_add_channels(predictor) and not plan.wider:
        yield "The link has room, so measure more channels first: `secmig run throughput`."
    if settings.channels != fit.configuration.channels:
        yield (
            f"The settings use two channels, since a VM may send over {REKEY_SIZE}, and GnuTLS "
            "rekeying can crash QEMU on one. Only one was measured, so no gain is counted on."
        )
    if settings.auto_converge and not settings.as_today:
        yield "The settings turn on auto-converge, since a VM may not converge without it."
    if not fit.fixed_rounds:
        switchover = wording.pause(1000 * predictor.switchover_s.worst)
        added = f"is assumed to add {switchover}"
        if fit.pause_seen:
            added = f"adds up to {switchover}, judging by pauses that were timed from outside"
        elif fit.switchover_s:
            added = f"adds {switchover} by QEMU's own count, which is only a lower bound"
        verb = "must be set to" if plan.question.pause_ms else "is"
        limit_ms = settings.downtime_limit_ms
        yield f"The downtime limit {verb} {limit(limit_ms)}. The switchover {added}."


def extrapolations(candidate: Candidate, plan: DrainPlan) -> Iterator[str]:
    fit, throughput = candidate.fit, candidate.predictor.throughput
    largest = fit.migrations.data_bytes.max()
    if throughput.bottleneck is LimitedBy.UNKNOWN:
        yield (
            f"it filled the fastest link measured, {throughput.measured_link_mbit_s:g} Mbit/s, so "
            'its rate is a lower bound. Measure it with link = "unlimited"'
        )
    if fit.configuration.evidence is Evidence.CEILING:
        yield "it was measured with no guest, and a busy guest takes CPU from the tunnel"
    elif plan.vm_list.largest.data_bytes > _FAR_LARGER * largest > 0:
        yield f"the largest migration measured sent {show_size(largest)}"
    if fit.configuration.compression not in ("none", ZLIB_0):
        yield f"its data compressed {fit.compression_ratio:.1f} to 1, and yours may not"
    if fit.migrations.postcopy.all():
        yield "its throughput was measured only in post-copy"


def warnings(plan: DrainPlan) -> list[str]:
    notes = [*plan.vm_list.warnings, *_tunnel_warnings(plan)]
    for host, reason in plan.vm_list.unreached.items():
        notes.append(f"The host {host} was not surveyed: {reason}.")
    if unlisted := plan.unlisted_unfinished:
        names = listing(unlisted, len(unlisted))
        notes.append(f"These are not in the plan, and did not finish a last migration: {names}.")
    if plan.chosen:
        notes += [*_safety_warnings(plan.chosen, plan), *_fit_warnings(plan.chosen, plan)]
    return list(dict.fromkeys(notes))


def _tunnel_warnings(plan: DrainPlan) -> Iterator[str]:
    allowed = {
        candidate.fit.configuration.tunnel
        for candidate in plan.candidates
        if not candidate.safety.exclusion
    }
    for tunnel, record in plan.tunnels.items():
        failed = record.failures()
        why = record.failed_proof or (failed and wording.failures(failed))
        if why and tunnel not in allowed:
            yield f"{tunnel} is left out: {why}."
        if failed := record.unexplained_failures():
            yield f"Find out whether {tunnel} is to blame: {wording.failures(failed)}."
        if failed := record.failures(postcopy=True):
            yield f"Do not use post-copy with {tunnel}, where {wording.failures(failed)}."


def _safety_warnings(chosen: Candidate, plan: DrainPlan) -> Iterator[str]:
    safety, predictor, settings = chosen.safety, chosen.predictor, chosen.predictor.settings
    name, platform = wording.name(predictor), predictor.platform
    pause_ms = settings.downtime_limit_ms + 1000 * predictor.switchover_s.worst
    if plan.question.pause_ms and pause_ms > plan.question.pause_ms + 1:
        yield (
            f"No downtime limit keeps the pause within {limit(plan.question.pause_ms)}. With the "
            f"switchover, it may last {wording.pause(pause_ms)}."
        )
    if safety.exclusion:
        return
    if not safety.audited:
        yield f"Unaudited: nothing shows that {name} hides memory on the wire. Use `secmig audit`."
    if safety.unknown_proofs and chosen.fit.configuration.evidence is not Evidence.MOVES:
        causes = "; ".join(f"{proof} ({why})" for proof, why in safety.unknown_proofs.items())
        yield f"Unknown proofs for {name}: {causes}."
    if chosen.fit.configuration.is_command:
        yield f"secmig cannot see the settings of {name}, and assumes pre-copy with no compression."
        if not safety.cipher:
            yield f"{name} does not show its cipher on the wire: check that it is a strong one."
    if str(safety.cipher).endswith("-cbc"):
        yield f"{safety.cipher} is a legacy mode. Measure a GCM tunnel, and prefer that."
    if not settings.rekeys:
        return
    crash = f"a VM may send over {REKEY_SIZE} on one channel, where GnuTLS rekeying can crash QEMU"
    if chosen.may_rekey and not settings.multifd:
        yield f"Use two or more channels: {crash}."
    elif settings.multifd and platform and (since := platform.abilities.multifd_since):
        long = any(map(predictor.may_rekey, plan.vm_list.vms))
        risk = f" Upgrade it first: {crash}." if long else ""
        yield f"{platform.name.title()} before {since} uses one channel, whatever is set.{risk}"


def _fit_warnings(chosen: Candidate, plan: DrainPlan) -> Iterator[str]:
    fit, name, hardest = chosen.fit, chosen.fit.configuration.name, plan.vm_list.hardest
    if fit.configuration.evidence is Evidence.EMULATED:
        yield "Emulated: these trials ran under TCG or nested. Measure your own hosts."
    if saturated := int(fit.migrations.saturated.sum()):
        yield (
            f"The measuring machine was saturated in {saturated:,} of the {len(fit.migrations):,} "
            f"trials of {name}, so the rate may be that machine's limit, and not the tunnel's."
        )
    managed = fit.configuration.evidence is Evidence.MOVES or fit.configuration.driver in PLATFORMS
    if managed and not fit.fixed_s:
        yield "These moves do not tell the fixed time from the stream's, so the rate includes it."
    total_s = chosen.prediction.total_time_s.value or math.inf
    if not fit.scan and chosen.predictor.scan_s(hardest) > 0.02 * total_s:
        yield (
            f"Zero pages are assumed to be scanned at {ASSUMED_SCAN.likely / 1e9:g} GB/s. "
            "`secmig run throughput` measures that."
        )
    yield from (f"Extrapolation for {name}: {text}." for text in extrapolations(chosen, plan))
    together = any(host.schedule and host.schedule.concurrent > 1 for host in plan.hosts)
    has_room = chosen.predictor.throughput.bottleneck is not LimitedBy.LINK
    if together and has_room and fit.migrations.cpu_bytes_per_s.isna().all():
        yield (
            "Nothing measured CPU, so the likely times assume a free core for each migration, and "
            "the slow ends assume that all share one stream's rate."
        )
    if plan.vm_list.has_disks:
        yield "A local disk is assumed to be read as fast as one channel sends, and seldom written."
    elif hardest.name:
        yield "The list gives no local disk, so all storage is taken to be shared."
    if fit.fixed_rounds and not hardest.name:
        yield "Xen sends zero pages too, so give the guest's whole memory."
