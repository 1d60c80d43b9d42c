"""Builds the object that `secmig advise --json` prints."""

from pydantic_core import to_json

from secmig.advice.choice import Option
from secmig.advice.moves import Evidence
from secmig.advice.plan import DrainPlan, HostPlan, Outlook
from secmig.advice.prediction import Span
from secmig.advice.present import summary, wording

Document = dict[str, object]


def as_json(plan: DrainPlan) -> str:
    """Writes null for what has no limit."""
    return to_json(_document(plan), indent=2, inf_nan_mode="null").decode()


def _document(plan: DrainPlan) -> Document:
    chosen, steps, vm, question = plan.chosen, plan.steps(), plan.hardest, plan.question
    safe = _option(chosen, plan) if chosen and not chosen.safety.exclusion else None
    recommended = summary.is_recommended(chosen)
    limit_ms = chosen and chosen.predictor.settings.downtime_limit_ms
    hardest = next(each for each in plan.outlooks if each.vm is vm)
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
        "verdict": summary.verdict(plan),
        "reasons": list(summary.reasons(plan)),
        "recommended": safe if recommended else None,
        "fallback": None if recommended else safe,
        "remedies": wording.needs(hardest, plan) if chosen else [],
        "settings": steps and steps.text,
        "steps": steps.steps if steps else [],
        "warnings": summary.warnings(plan),
        "predictions": [_option(each, plan) for each in plan.shown_options],
    }
    if plan.is_drain:
        hosts = [_host(each, plan) for each in plan.hosts]
        document |= {
            "hardest": {"vm": vm.name, "host": vm.host},
            "vms": [_vm(each, plan) for each in plan.outlooks],
            "drain": _host(max(plan.hosts, key=lambda x: x.urgency), plan) | {"hosts": hosts},
        }
    return document


def _option(option: Option, plan: DrainPlan) -> Document:
    fit, predictor, prediction = option.fit, option.predictor, option.prediction
    configuration, settings, vm = fit.configuration, predictor.settings, plan.hardest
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
        "trials": len(fit.moves),
        "saturated": bool(fit.moves.saturated.any()),
        "cipher": option.safety.cipher,
        "audited": option.safety.audited,
        "unknown_proofs": option.safety.unknown_proofs,
        "excluded": wording.exclusion(option.safety.exclusion),
        **{name: getattr(prediction, name) for name in prediction.__dataclass_fields__},
        "throughput": {
            "bytes_per_s": fit.rate.likely,
            "low_bytes_per_s": fit.rate.worst,
            "high_bytes_per_s": fit.rate.best,
            "limit": fit.limit,
            "measured_link_mbit_s": float(fit.moves.link_mbit_s.max()),
            "compression_ratio": fit.compression_ratio,
        },
        "startup_s": predictor.fixed_s.likely,
        "zero_scan_s": predictor.scan_s(vm),
        "disk_time_s": predictor.disk_s(vm),
        "switchover_ms": fit.switchover_s and 1000 * fit.switchover_s.likely,
        "timeout_s": predictor.timeout_s(vm),
        "extrapolations": summary.extrapolations(option, plan),
    }


def _vm(outlook: Outlook, plan: DrainPlan) -> Document:
    prediction = outlook.prediction
    settings = plan.chosen.predictor.settings if plan.chosen and prediction else None
    return {
        "vm": outlook.vm.name,
        "host": outlook.vm.host,
        "tunnel": settings and settings.tunnel,
        "channels": settings and settings.channels,
        "rests_on": prediction and prediction.rests_on,
        "converges": prediction.converges if prediction and prediction.decided else None,
        "likely_converges": prediction and prediction.converges,
        "marginal": prediction and prediction.marginal,
        "total_time_s": prediction.total_time_s if prediction else Span(),
        "downtime_ms": prediction.downtime_ms if prediction else Span(),
        "sure_downtime_ms": prediction and prediction.sure_downtime_ms,
        "throttle_pct": prediction and prediction.throttle_pct,
        "needs": wording.needs(outlook, plan),
        "reason": outlook.vm.reason,
    }


def _host(host: HostPlan, plan: DrainPlan) -> Document:
    schedule, window_s = host.schedule, plan.question.window_s
    never = [
        (x.vm.name, x.remedies and x.remedies.sure_limit_ms) for x in host.outlooks if x.never_ends
    ]
    return {
        "host": host.host,
        **({"fits": host.fits(plan.question)} if window_s else {}),
        "concurrent": schedule and schedule.concurrent,
        "order": [slot.vm for slot in schedule.slots] if schedule else [],
        "total_time_s": host.total_time_s(schedule),
        "plain_total_time_s": host.total_time_s(host.plain_schedule),
        "assisted_total_time_s": host.total_time_s(schedule, assisted=True),
        "assisted_plain_total_time_s": host.total_time_s(host.plain_schedule, assisted=True),
        "assisted": [name for name, limit_ms in never if limit_ms],
        "stuck": [name for name, limit_ms in never if not limit_ms],
        "limit": schedule and schedule.limit,
        "left_out": [each.vm.name for each in host.outlooks if not each.prediction],
        "reason": host.reason,
    }
