"""Builds the object that `secmig advise --json` prints."""

from pydantic_core import to_json

from secmig.advice.choice import Candidate
from secmig.advice.drain import Verdict
from secmig.advice.fit import Fit
from secmig.advice.migrations import Evidence
from secmig.advice.plan import DrainPlan, HostPlan
from secmig.advice.prediction import Forecast
from secmig.advice.present import summary, wording
from secmig.advice.vm import Vm

Document = dict[str, object]
_FITS = {Verdict.GO: True, Verdict.UNDECIDED: None, Verdict.NO_GO: False}


def as_json(plan: DrainPlan) -> str:
    """Returns the plan as JSON, with null for infinite values."""
    return to_json(_document(plan), indent=2, inf_nan_mode="null").decode()


def _document(plan: DrainPlan) -> Document:
    chosen, steps, vm, question = plan.chosen, plan.steps(), plan.vm_list.hardest, plan.question
    safe = _candidate(chosen, plan) if chosen and not chosen.safety.exclusion else None
    converges = chosen and chosen.prediction.converges
    limit_ms = chosen and chosen.predictor.settings.downtime_limit_ms
    document: Document = {
        "vm": {
            "memory_bytes": round(vm.data_bytes),
            "working_set_bytes": round(vm.working_set_bytes),
            "dirty_rate_bytes_per_s": vm.dirty_rate_bytes_per_s,
            "link_mbit_s": question.link_mbit_s,
            "downtime_limit_ms": limit_ms,
            "zero_bytes": round(vm.zero_bytes),
            "local_disk_bytes": round(vm.local_disk_bytes),
        },
        "platform": question.platform and question.platform.name,
        "policy": question.policy,
        "window_s": question.window_s,
        "downtime_limit_ms": limit_ms,
        "answer": summary.answer(plan),
        "verdict": summary.recommendation(plan),
        "reasons": list(summary.reasons(plan)),
        "recommended": safe if converges else None,
        "fallback": None if converges else safe,
        "remedies": wording.needs(vm, plan) if chosen else [],
        "settings": steps and steps.text,
        "steps": steps.steps if steps else [],
        "warnings": summary.warnings(plan),
        "predictions": [_candidate(candidate, plan) for candidate in plan.shown_candidates],
    }
    if plan.is_drain:
        hosts = [_host(host, plan) for host in plan.hosts]
        document |= {
            "hardest": {"vm": vm.name, "host": vm.host},
            "vms": [_vm(vm, plan) for vm in plan.vms],
            "drain": _host(plan.hosts_by_urgency[0], plan) | _fits(plan) | {"hosts": hosts},
        }
    return document


def _candidate(candidate: Candidate, plan: DrainPlan) -> Document:
    fit, predictor, prediction = candidate.fit, candidate.predictor, candidate.prediction
    configuration, settings, vm = fit.configuration, predictor.settings, plan.vm_list.hardest
    throughput = predictor.throughput
    return {
        "tunnel": settings.tunnel,
        "channels": settings.channels,
        "compression": settings.compression,
        "auto_converge": predictor.rules.auto_converge,
        "downtime_limit_ms": settings.downtime_limit_ms,
        "as_today": settings.as_today,
        "measured_channels": configuration.channels,
        "driver": configuration.driver,
        "hypervisor": configuration.hypervisor,
        "route": configuration.route,
        "emulated": configuration.evidence is Evidence.EMULATED,
        "guestless": configuration.evidence is Evidence.CEILING,
        "trials": len(fit.migrations),
        "saturated": bool(fit.migrations.saturated.any()),
        "cipher": candidate.safety.cipher,
        "audited": candidate.safety.audited,
        "unknown_proofs": candidate.safety.unknown_proofs,
        "excluded": wording.exclusion(candidate.safety.exclusion),
        "rests_on": _rests_on(vm, fit),
        "converges": prediction.converges,
        "decided": prediction.decided,
        "marginal": prediction.marginal,
        "total_time_s": prediction.total_time_s,
        "downtime_ms": prediction.downtime_ms,
        "sent_bytes": prediction.sent_bytes,
        "sure_downtime_ms": predictor.converging_limit_ms(vm),
        "throttle_pct": prediction.throttle_pct,
        "throughput": {
            "bytes_per_s": throughput.rate.likely,
            "low_bytes_per_s": throughput.rate.worst,
            "high_bytes_per_s": throughput.rate.best,
            "limit": throughput.bottleneck,
            "measured_link_mbit_s": throughput.measured_link_mbit_s,
            "compression_ratio": fit.compression_ratio,
        },
        "startup_s": predictor.fixed_s.likely,
        "zero_scan_s": predictor.scan_s(vm),
        "disk_time_s": predictor.disk_s(vm.local_disk_bytes),
        "switchover_ms": fit.switchover_s and 1000 * fit.switchover_s.likely,
        "timeout_s": predictor.timeout_s(vm),
        "extrapolations": list(summary.extrapolations(candidate, plan)),
    }


def _vm(vm: Vm, plan: DrainPlan) -> Document:
    prediction = plan.vms[vm]
    predictor = plan.chosen.predictor if plan.chosen and prediction else None
    return {
        "vm": vm.name,
        "host": vm.host,
        "tunnel": predictor and predictor.settings.tunnel,
        "channels": predictor and predictor.settings.channels,
        "rests_on": predictor and _rests_on(vm, predictor.fit),
        "converges": prediction.converges if prediction and prediction.decided else None,
        "likely_converges": prediction and prediction.converges,
        "marginal": prediction and prediction.marginal,
        "total_time_s": prediction.total_time_s if prediction else Forecast(),
        "downtime_ms": prediction.downtime_ms if prediction else Forecast(),
        "sure_downtime_ms": predictor and predictor.converging_limit_ms(vm),
        "throttle_pct": prediction and prediction.throttle_pct,
        "past_times_s": [past.total_s if past.completed else None for past in vm.past],
        "needs": wording.needs(vm, plan),
        "disagreements": list(wording.disagreements(vm, plan)),
        "reason": vm.reason,
    }


def _rests_on(vm: Vm, fit: Fit) -> str:
    evidence = fit.configuration.evidence
    return "own-moves" if vm.past and evidence is Evidence.MOVES else evidence


def _fits(plan: DrainPlan, host: HostPlan | None = None) -> Document:
    return {"fits": _FITS[plan.verdict(host)]} if plan.question.window_s else {}


def _host(host: HostPlan, plan: DrainPlan) -> Document:
    schedule = host.schedule
    order = [queued.vm.name for queued in schedule.queue] if schedule else []
    endless = [vm.name for vm in host.never_ending]
    return {
        "host": host.host,
        **_fits(plan, host),
        "concurrent": schedule and schedule.concurrent,
        "order": order,
        "total_time_s": host.total_time_s(schedule),
        "plain_total_time_s": host.total_time_s(host.plain_schedule),
        "downtime_ms": host.longest_pause_ms(schedule),
        "plain_downtime_ms": host.longest_pause_ms(host.plain_schedule),
        "assisted_total_time_s": host.total_time_s(schedule, assisted=True),
        "assisted_plain_total_time_s": host.total_time_s(host.plain_schedule, assisted=True),
        "assisted": [name for name in endless if name in order],
        "stuck": [name for name in endless if name not in order],
        "limit": schedule and schedule.bottleneck,
        "left_out": [vm.name for vm, prediction in host.vms.items() if not prediction],
        "reason": plan.vm_list.unreached.get(host.host),
    }
