"""Presents the ratios of `secmig compare`, and the result of its gate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from secmig.analysis.load.sources import Sources
from secmig.analysis.present import labels, models, tables
from secmig.analysis.present.blocks import number, title_and_note
from secmig.analysis.present.labels import WORDING
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats import evidence, intervals
from secmig.analysis.stats.cells import STOPPED, Cells, ended, flagged, naming
from secmig.analysis.stats.comparison import Comparison, Contrast
from secmig.analysis.stats.evidence import Exposure
from secmig.analysis.stats.gate import GateResult, GateTest
from secmig.analysis.stats.levels import UNLIMITED
from secmig.analysis.stats.noise import MOST_REPEATS
from secmig.analysis.stats.trust import trust
from secmig.records.display.blocks import Captioned, Number, Rows, TextTable
from secmig.records.display.text import NOTHING
from secmig.records.factors import Scalar
from secmig.records.proofs import State
from secmig.records.trial import Outcome
from secmig.records.tunnel import tunnel_name


def as_row(comparison: Comparison) -> dict[str, Scalar]:
    ratio, estimate = comparison.ratio, comparison.ratio.estimate
    bounds = ratio.stopped_values[~np.isnan(ratio.stopped_values)]
    lowest, highest = ratio.span or (None, None)
    source = "repeats" if ratio.noise_known else "cells"
    levels = comparison.per | {
        "metric": ratio.metric,
        "level": comparison.level,
        "baseline": comparison.baseline,
    }
    return {name: None if level == UNLIMITED else level for name, level in levels.items()} | {
        "pairs": ratio.pairs,
        "cells": len(ratio.cells),
        "mean": float(ratio.ours.mean()) if ratio.cells else None,
        "baseline_mean": float(ratio.theirs.mean()) if ratio.cells else None,
        "deviation": intervals.deviation(ratio.ours),
        "baseline_deviation": intervals.deviation(ratio.theirs),
        "correlation": ratio.correlation,
        "ratio_of_means": ratio.of_means,
        "ratio": estimate.value if estimate else None,
        "low": estimate.low if estimate else None,
        "high": estimate.high if estimate else None,
        "interval_over": source if estimate and estimate.low is not None else None,
        "lowest_cell_ratio": lowest,
        "highest_cell_ratio": highest,
        "verdict": tables.verdict(ratio),
        "not_converged": ratio.count(*STOPPED),
        "timed_out": ratio.count(Outcome.TIMED_OUT),
        "stopped_mean_at_least": float(bounds.mean()) if bounds.size else None,
        "stopped_ratio_at_least": ratio.stopped_at_least,
        "failed": ratio.count(Outcome.FAILED),
        "baseline_not_converged": ratio.count(*STOPPED, baseline=True),
        "baseline_failed": ratio.count(Outcome.FAILED, baseline=True),
        "unpaired": ratio.unpaired,
        "emulated": bool(flagged(ratio.pairing.trials, "emulated", True).any()),
    }


def by_metric(comparisons: Sequence[Comparison], trials: pd.DataFrame) -> list[TextTable]:
    rows: dict[str, Rows] = {}
    for comparison in comparisons:
        ratio, scale = comparison.ratio, labels.scale(comparison.ratio.metric)
        sides = (pd.Series(side / scale) for side in (ratio.ours, ratio.theirs))
        rows.setdefault(ratio.metric, []).append(
            [
                Captioned(tables.subject(comparison), tables.reading(ratio)),
                number(ratio.pairs),
                tables.interval(ratio.estimate, ".3f"),
                NOTHING if ratio.of_means is None else Number(f"{ratio.of_means:.3f}"),
                *(models.with_deviation(side.mean(), side.std()) for side in sides),
                number(ratio.correlation, 2),
            ]
        )
    results: list[TextTable] = []
    for metric, metric_rows in rows.items():
        by, baseline = comparisons[0].by, comparisons[0].baseline
        facts = {"metric": labels.title(metric), "baseline": labels.phrase(by, baseline)}
        title, note = title_and_note("comparison", trials, **facts)
        columns = [labels.heading(by), *WORDING["columns"]["comparison"]]
        notes = [note, *tables.footnotes(comparisons)] if len(results) == len(rows) - 1 else []
        results.append(TextTable(columns, {"": metric_rows}, title, notes))
    return results


def warnings(
    sources: Sources, trials: pd.DataFrame, contrast: Contrast, comparisons: Sequence[Comparison]
) -> list[str]:
    """Returns warnings on what each ratio pools or leaves out, and on unreliable trials."""
    facts = []
    for comparison in comparisons:
        pairing = comparison.ratio.pairing
        compared = pairing.trials[pairing.shared[pairing.cells.ids]]
        emulated = flagged(compared, "emulated", True)[~ended(compared, [Outcome.FAILED])]
        levels = [pairing.cells.levels[cell.cell] for cell in comparison.ratio.cells]
        pooled = [
            name for name in pairing.cells.factors if len({cell[name] for cell in levels}) > 1
        ]
        mixed = emulated.any() and not emulated.all()
        facts.append(
            {
                "comparison": comparison,
                "subject": tables.subject(comparison),
                "pooled": pooled,
                "mixed": mixed,
            }
        )
    judged = evidence.judged(trials)
    sides = []
    for levels_of_side, side in Cells(judged, [contrast.by]):
        level, proved = levels_of_side[contrast.by], evidence.worst(evidence.evidence_of(side))
        # A ratio between commands is the cost of encryption only if the level encrypts.
        doubtful = tunnel_name(level).is_users and level != contrast.baseline
        exposure = proved.memory if doubtful and proved.memory is not Exposure.ENCRYPTED else None
        name = labels.phrase(contrast.by, level)
        sides.append((name, trust(sources, side), proved.named(State.FAILED), exposure))
    return sentences("comparison_warnings", facts=facts, sides=sides, whole=trust(sources, trials))


def ruling(
    result: GateResult, contrast: Contrast, trials: pd.DataFrame
) -> tuple[list[str], list[str]]:
    """Returns the gate's warnings, and the lines that give its result."""
    names = [name for name in naming(trials) if name != contrast.by]

    def subject(test: GateTest) -> str:
        within = labels.label(test.comparison.per | (test.cell or {}), [*contrast.per, *names])
        level = labels.phrase(contrast.by, test.comparison.level)
        return f"{level} ({within})" if within else level

    lost = [
        (labels.phrase(contrast.by, level), [*map(labels.label, cells)], loss)
        for (level, loss), cells in result.losses.items()
    ]
    facts = {"ruling": result, "lost": lost, "subject": subject, "most_repeats": MOST_REPEATS}
    return sentences("gate_warnings", **facts), sentences("gate_result", **facts)
