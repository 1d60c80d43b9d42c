"""States a plan's answer, its reasons, and what an operator must know before acting on it."""

import math
from collections.abc import Iterator

from secmig.advice.choice import Option, outlasts_a_key
from secmig.advice.fit import ASSUMED_SCAN, Limit
from secmig.advice.moves import Evidence
from secmig.advice.plan import DrainPlan
from secmig.advice.present import wording
from secmig.advice.present.wording import REKEY_SIZE, counted, duration, limit, listing
from secmig.advice.safety import Objection
from secmig.platforms.logs import UNKNOWN_TUNNEL
from secmig.platforms.table import PLATFORMS
from secmig.records.qemu_limits import ZLIB_0
from secmig.records.units import show_size

#: A VM with this many times the data of any that was measured is an extrapolation.
_FAR_LARGER = 2


def is_recommended(option: Option | None) -> bool:
    return option is not None and not option.safety.exclusion and option.prediction.converges


def answer(plan: DrainPlan) -> str | None:
    """Returns the first line of a drain plan: go or no-go, or else how long the drain takes."""
    question, window_s, hosts = plan.question, plan.question.window_s, plan.hosts
    never = sum(each.never_ends for each in plan.outlooks)
    forced = sum(wording.finishes(each.prediction) == "forced" for each in plan.outlooks)
    rest = f" {counted(never, 'VM')} will not finish." if never else ""
    if question.pause_ms:
        will = sum(each.overpauses(question) for each in plan.outlooks)
        may = sum(each.overpauses(question, slow_end=True) for each in plan.outlooks)
        if may:
            who = f"{counted(will or may, 'VM')} {'will' if will else 'may'}"
            rest += f" {who} pause for longer than {limit(question.pause_ms)}."
    elif forced:
        rest += f" {counted(forced, 'VM')} will pause for longer than the limit."
    if window_s is None:
        times_s = [host.total_time_s(host.schedule).value for host in hosts]
        if never or not any(times_s):
            return rest.strip() or None
        return f"The slowest host drains in about {duration(max(filter(None, times_s)))}.{rest}"
    fits = plan.fits
    count = sum(host.fits(question) is fits for host in hosts)
    will_drain = {True: "will drain", False: "will not drain", None: "may or may not drain"}[fits]
    slowest_s = max(host.total_time_s(host.schedule).high or math.inf for host in hosts)
    if fits is None and window_s < slowest_s < math.inf:
        rest += f" Allow {math.ceil(slowest_s / 60):,} min to cover the slow end."
    bounds = duration(window_s)
    if question.pause_ms and not fits:
        bounds += f" with pauses of at most {limit(question.pause_ms)}"
    return (
        f"{wording.FITS[fits].upper()}: {count:,} of {counted(len(hosts), 'host')} "
        f"{will_drain} within {bounds}.{rest}"
    )


def verdict(plan: DrainPlan) -> str:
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
        whom = plan.hardest.name or "the VM"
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
    if plan.rival and plan.ground:
        rival = wording.label(plan.rival, plan)
        yield f"It was chosen over {rival}, {wording.GROUNDS[plan.ground]}."
    elif not chosen.safety.exclusion:
        yield "It is the only configuration in the sources that is allowed."
    size = "memory, from durations alone" if fit.by_size else "data"
    fixed_s = round(predictor.fixed_s.likely, 1)
    fixed = f", after {duration(fixed_s)} of fixed time" if fixed_s else ""
    yield (
        f"It rests on {wording.EVIDENCE[fit.configuration.evidence]} (n = {len(fit.moves):,}). "
        f"A stream carries {show_size(round(fit.rate.likely))}/s of {size}{fixed}."
    )
    if fit.configuration.driver == "proxmox" and not fit.by_size:
        yield "The average speed in Proxmox's log differs, as it divides the VM's size by the time."
    if settings.channels != fit.configuration.channels:
        yield (
            f"The settings use two channels, since a VM may send over {REKEY_SIZE}, and GnuTLS "
            "rekeying can crash QEMU on one. Only one was measured, so no gain is counted on."
        )
    if settings.auto_converge and not settings.as_today:
        yield "The settings turn on auto-converge, since a VM may not converge without it."
    if not fit.fixed_rounds:
        source = "judging by the observed pauses" if fit.switchover_s else "by assumption"
        yield (
            f"The downtime limit is {limit(settings.downtime_limit_ms)}. The switchover adds up to "
            f"{wording.pause(1000 * predictor.switchover_s.worst)}, {source}."
        )


def extrapolations(option: Option, plan: DrainPlan) -> list[str]:
    fit, largest = option.fit, option.fit.moves.data_bytes.max()
    found = []
    if fit.limit is Limit.UNKNOWN:
        found.append(
            f"it filled the fastest link measured, {fit.moves.link_mbit_s.max():g} Mbit/s, so its "
            'rate is a lower bound. Measure it with link = "unlimited"'
        )
    if fit.configuration.evidence is Evidence.CEILING:
        found.append("it was measured with no guest, and a busy guest takes CPU from the tunnel")
    elif plan.hardest.data_bytes > _FAR_LARGER * largest > 0:
        found.append(f"the largest guest measured held {show_size(largest)} of data")
    if fit.configuration.compression not in ("none", ZLIB_0):
        found.append(f"its data compressed {fit.compression_ratio:.1f} to 1, and yours may not")
    if fit.moves.postcopy.all():
        found.append("its throughput was measured only in post-copy")
    return found


def warnings(plan: DrainPlan) -> list[str]:
    found = [*plan.vm_list.warnings, *_of_sources(plan)]
    for host, reason in plan.vm_list.unreached.items():
        found.append(f"The host {host} was not surveyed: {reason}.")
    if missing := [each.vm.name for each in plan.outlooks if not each.vm.dirtying]:
        found.append(f"These were not measured, and are in no drain's time: {listing(missing)}.")
    if plan.chosen:
        found += [*_of_safety(plan.chosen, plan), *_of_fit(plan.chosen, plan)]
    return list(dict.fromkeys(found))


def _of_sources(plan: DrainPlan) -> Iterator[str]:
    predicted = {each.fit.configuration.tunnel for each in plan.options}
    for each in plan.options:
        excluded = each.safety.exclusion
        if excluded and excluded.objection in (Objection.CRASHED, Objection.FAILED_PROOF):
            yield f"{each.fit.configuration.tunnel} is ruled out, as {wording.exclusion(excluded)}."
    for tunnel, record in plan.tunnels.items():
        failed = record.failures(postcopy=False)
        if tunnel not in predicted and (
            why := record.failed_proof or (failed and wording.failures(failed))
        ):
            yield f"{tunnel} is left out: {why}."
        if failed := record.failures(postcopy=True):
            yield f"Do not use post-copy with {tunnel}, where {wording.failures(failed)}."
    for outlook in plan.others[:8]:
        yield f"{outlook.vm.name} is in the sources. {' '.join(wording.needs(outlook, plan)[:3])}"


def _of_safety(chosen: Option, plan: DrainPlan) -> Iterator[str]:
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
        long = any(not vm.dirtying or outlasts_a_key(predictor, vm) for vm in plan.vm_list.vms)
        risk = f" Upgrade it first: {crash}." if long else ""
        yield f"{platform.name.title()} before {since} uses one channel, whatever is set.{risk}"


def _of_fit(chosen: Option, plan: DrainPlan) -> Iterator[str]:
    fit, name = chosen.fit, chosen.fit.configuration.name
    if fit.configuration.evidence is Evidence.EMULATED:
        yield "Emulated: these trials ran under TCG or nested, and say little of real hosts."
    if saturated := int(fit.moves.saturated.sum()):
        yield (
            f"The measuring machine was saturated in {saturated:,} of the {len(fit.moves):,} "
            f"trials of {name}, so the rate may be that machine's limit, and not the tunnel's."
        )
    managed = fit.configuration.evidence is Evidence.MOVES or fit.configuration.driver in PLATFORMS
    if managed and not fit.fixed_s:
        yield "These moves do not tell the fixed time from the stream's, so the rate includes it."
    scan_s = chosen.predictor.scan_s(plan.hardest)
    if not fit.scan and scan_s > 0.02 * (chosen.prediction.total_time_s.value or float("inf")):
        yield (
            f"Zero pages are assumed to be scanned at {ASSUMED_SCAN.likely / 1e9:g} GB/s. "
            "`secmig run throughput` measures that."
        )
    if chosen.prediction.rests_on is not Evidence.OWN_MOVES:
        yield from (f"Extrapolation for {name}: {each}." for each in extrapolations(chosen, plan))
    schedules = [host.schedule for host in plan.hosts if host.schedule]
    together = any(each.slots[1:] and each.limit is not Limit.LINK for each in schedules)
    if together and fit.limit is not Limit.LINK and fit.moves.cpu_bytes_per_s.isna().all():
        yield (
            "Nothing measured CPU, so the likely times assume a free core for each migration, and "
            "the slow ends assume that all share one stream's rate."
        )
    if any(vm.local_disk_bytes for vm in plan.vm_list.vms):
        yield "A local disk is assumed to be read as fast as one channel sends, and seldom written."
    if fit.fixed_rounds and not plan.hardest.zero_bytes:
        yield "Xen sends zero pages too, so give the guest's whole memory."
