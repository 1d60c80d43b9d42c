"""Applies the command line's precision target, time budget and regression gate to a study."""

import dataclasses
from pathlib import Path

from secmig.records import columns
from secmig.records.errors import InputError, located
from secmig.records.run_folder import Gate
from secmig.records.trial import Outcome
from secmig.study import shards
from secmig.study.file import BUDGET, PRECISION
from secmig.study.kinds import builds
from secmig.study.plan import Plan
from secmig.study.study import Study


def with_goal(
    study: Study, repeats: int | None, precision: str | None, budget: str | None, gate: Gate | None
) -> Study:
    """Applies the command line's stopping rules to a study. `--repeats` alone gives exactly that
    many repeats, and `--fail-over` replaces the study's own target for precision.
    """
    settings = study.settings
    if not (precision or budget or gate):
        fixed = dataclasses.replace(
            settings, repeats=repeats or 0, precision_pct=None, budget_s=None
        )
        return dataclasses.replace(study, settings=fixed) if repeats else study
    precision_pct, budget_s = None if gate else settings.precision_pct, settings.budget_s
    if precision:
        with located("--precision"):
            precision_pct = PRECISION(precision if "%" in precision else f"{precision}%")
    if budget:
        with located("--budget"):
            budget_s = BUDGET(budget)
    least = repeats or (settings.repeats if study.goal else 1)
    settings = dataclasses.replace(
        settings, repeats=least, precision_pct=precision_pct, budget_s=budget_s
    )
    return dataclasses.replace(study, settings=settings, gate=gate)


def with_checked_gate(plan: Plan) -> Plan:
    """Normalizes the `--fail-over` gate's names, and raises if this plan could never decide it."""
    # Imported here because pandas is slow to load, and only a gate needs it.
    import pandas as pd

    from secmig.analysis.load import frames
    from secmig.analysis.stats import cells, comparison, losses, questions

    gate, kind = plan.study.gate, plan.study.settings.kind
    assert gate
    # Dummy results, only to find out which cells can be paired.
    figures = dict.fromkeys(columns.METRICS[kind], 1)
    rows = [
        {"kind": kind, **planned.levels, **figures, "reason": planned.unsupported}
        | {"outcome": (Outcome.UNSUPPORTED if planned.unsupported else Outcome.COMPLETED).value}
        for planned in plan.cells
    ]
    trials = cells.prepared(frames.typed(pd.DataFrame(rows, dtype=object)))
    if frames.resolve(trials, gate.by) == builds.QEMU.column:
        with located("--baseline"):
            baseline = builds.QEMU.parse(builds.anchored(gate.baseline, _root(plan, gate.baseline)))
        gate = gate.model_copy(update={"baseline": baseline})
    contrast = questions.contrast_of(trials, gate)
    for level, loss in losses.losses(trials, contrast):
        if loss.what is losses.Lost.SUPPORT:
            raise InputError(f"the gate cannot judge {contrast.by} {level}: {loss.reason}")
    comparison.require_pairs(trials, contrast, comparison.compare(trials, contrast))
    if contrast.by == "hypervisor" and contrast.baseline == "auto":
        raise InputError("--baseline auto names no hypervisor that a trial records: use kvm or tcg")
    if plan.split and not all(shards.keeps_together(item.cell, contrast.by) for item in plan.cells):
        raise InputError(f"shards part the levels of {contrast.by}, so no shard can compare them")
    metrics = tuple(contrast.metrics) if gate.metrics else ()
    gate = gate.model_copy(update={"by": contrast.by, "metrics": metrics})
    return dataclasses.replace(plan, study=dataclasses.replace(plan.study, gate=gate))


def _root(plan: Plan, baseline: str) -> Path:
    """Returns the base for a relative --baseline: the study's folder if a build matches, or cwd."""
    levels = {planned.cell.get("qemu") for planned in plan.cells}
    return (
        plan.study.folder if builds.anchored(baseline, plan.study.folder) in levels else Path.cwd()
    )
