"""Reports a run's regression gate result, the precision that it reached, and its QEMU builds."""

import re

import pandas as pd

from secmig.analysis.load.sources import Sources
from secmig.analysis.present import comparisons, labels, tables
from secmig.analysis.present.blocks import Conclusion, number, table_of
from secmig.analysis.present.labels import WORDING
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats import questions
from secmig.analysis.stats.cells import Cells, levels_of, where
from secmig.analysis.stats.gate import GateStatus
from secmig.analysis.stats.intervals import LARGE, Estimate
from secmig.analysis.stats.questions import Answer, CellQuestion, GoalStatus
from secmig.records.display.blocks import Badge, Entry, Rows, Tone
from secmig.records.display.text import listing
from secmig.records.run_folder import Goal
from secmig.records.units import show_duration

_BUILD = ("qemu", "qemu_version", "qemu_sha256", "machine_type")
_UNDECIDED = (Answer.OPEN, Answer.GIVEN_UP)


def builds(trials: pd.DataFrame) -> list[str]:
    named = [levels for levels in Cells(trials, _BUILD).levels if levels["qemu_version"]]
    return sentences("builds", builds=named)


def versions(trials: pd.DataFrame) -> str:
    """Returns the short QEMU versions, for the titles of figures."""
    full = (str(version) for version in levels_of(trials, "qemu_version") if version)
    listed = listing((re.sub(r" \(.*?\)", "", version) for version in full), 2)
    return listed and f"QEMU {listed}"


def conclusions(sources: Sources, trials: pd.DataFrame) -> list[Conclusion]:
    goals = {run.manifest.run: run.manifest.goal for run in sources.runs if run.manifest.goal}
    results = []
    for name, goal in goals.items():
        run_trials, run = where(trials, run=name), name if len(sources.run_at) > 1 else ""
        standing = questions.standing(run_trials, goal)
        if goal.gate:
            results.append(_gate_conclusion(standing, run_trials, run))
        if goal.precision_pct and standing.costs:
            results.append(_precision_conclusion(standing, run_trials, goal, run))
    return results


def _precision_conclusion(
    standing: GoalStatus, trials: pd.DataFrame, goal: Goal, run: str
) -> Conclusion:
    undecided = [question for question in standing.costs if question.answer in _UNDECIDED]
    lines = sentences(
        "precision",
        run=run,
        precision_pct=goal.precision_pct,
        answers=[question.answer for question in standing.costs],
        large=LARGE,
        more=show_duration(questions.more_time_s(undecided, trials)),
    )
    rows: Rows = [[*_row(question), number(question.more_repeats)] for question in undecided]
    table = table_of("open", WORDING["columns"]["open"], {"": rows}, trials)
    return Conclusion(lines, table, leads=False)


def _gate_conclusion(standing: GoalStatus, trials: pd.DataFrame, run: str) -> Conclusion:
    ruling, contrast, groups = standing.ruling, standing.contrast, dict[str, Rows]()
    lines = sentences("gate_without_trials")
    if ruling and contrast:
        limits, lines = comparisons.ruling(ruling, contrast, trials)
        more_s = questions.more_time_s(standing.open, trials)
        if ruling.status is GateStatus.UNDECIDED and more_s:
            lines += sentences("gate_time", more=show_duration(more_s))
        lines = [*limits, *lines]
        baseline = labels.phrase(contrast.by, contrast.baseline)
        for question in standing.gated:
            heading = f"{labels.heading(question.metric)} ÷ {baseline}"
            groups.setdefault(heading, []).append([*_row(question), _verdict(question, standing)])
    lines = [f"{run}: {line}" for line in lines] if run else lines
    return Conclusion(
        lines, table_of("gate", WORDING["columns"]["gate"], groups, trials), leads=True
    )


def _row(question: CellQuestion) -> list[Entry]:
    name, estimate = labels.label(question.cell) or "all", question.estimate
    if estimate and question.baseline.empty:
        # A cell without a baseline has only a mean, so its interval is shown relative to that.
        ends = (estimate.value, estimate.low, estimate.high)
        estimate = Estimate(*(end / estimate.value for end in ends if end is not None))
        name += " (÷ its own mean)"
    return [name, number(question.repeats), tables.interval(estimate, ".3f")]


def _verdict(question: CellQuestion, standing: GoalStatus) -> Badge:
    assert standing.ruling
    if not (test := question.test):
        return Badge("no ratio", Tone.DOUBTFUL)
    if any(test is regression for regression in standing.ruling.regressions):
        return Badge("regression", Tone.BAD)
    if any(test is undecided for undecided, _ in standing.ruling.undecided):
        return Badge("undecided", Tone.DOUBTFUL)
    return Badge("inside the tolerance", Tone.GOOD)
