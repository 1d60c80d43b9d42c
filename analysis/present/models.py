"""Shows a factorial model: its effects, and the plots that check its residuals."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from secmig.analysis.present import labels, tables
from secmig.analysis.present.blocks import number, title_and_note
from secmig.analysis.present.labels import figure
from secmig.analysis.present.wording import sentences
from secmig.analysis.stats.factorial import Model, Term
from secmig.analysis.stats.intervals import Estimate
from secmig.analysis.stats.levels import UNLIMITED
from secmig.records.display.blocks import Chart, Entry, Number, Rows, TextTable
from secmig.records.display.text import NOTHING, printable
from secmig.records.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_row(term: Term) -> dict[str, object]:
    def bounds(estimate: Estimate | None) -> dict[str, float | None]:
        ends = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
        return dict(zip(("effect", "low", "high"), ends, strict=True))

    levels = [
        {"level": [None if level == UNLIMITED else level for level in key], **bounds(estimate)}
        for key, estimate in term.by_level.items()
    ]
    facts = {"variation_pct": term.variation_pct, "significant": term.significant, "levels": levels}
    return {"term": term.name, **bounds(term.effect), **facts}


def with_deviation(mean: float, deviation: float) -> Entry:
    if np.isnan(deviation):
        return number(mean)
    return Number(figure(mean), f"({figure(deviation, 2)})")


def warnings(model: Model) -> list[str]:
    return sentences("model_warnings", model=model)


def table(model: Model, response: str | None = None) -> TextTable:
    rows: Rows = []
    spec = ".3f" if model.log else ".4g"
    for term in model.terms:
        share = NOTHING if term.variation_pct is None else Number(f"{term.variation_pct:.2f}")
        verdict = {True: "yes", False: "no", None: ""}[term.significant]
        rows.append([term.name, tables.interval(term.effect, spec), share, verdict])
        for key, estimate in ({} if term.effect else term.by_level).items():
            names = ", ".join(map(labels.level, term.factors, key))
            rows.append([f"· {names}", tables.interval(estimate, spec), "", ""])
    signs = {
        name: [labels.level(name, level) for level in levels]
        for name, levels in model.levels.items()
        if len(levels) == 2
    }
    note = sentences("model_note", model=model, signs=signs, mean=response is None)
    effect = f"Effect [{100 * model.confidence:g}% interval]" if model.repeated else "Effect"
    title = title_and_note("effects", model.trials, response=response or _response(model))[0]
    columns = ["Term", effect, "Variation (%)", "Significant"]
    return TextTable(columns, {"": rows}, title, note, "effects")


def residuals(name: str, model: Model) -> Chart:
    if not model.repeated:
        raise InputError("there are no residuals to plot: with no repeats the model fits exactly")

    def draw(figure: "Figure") -> None:
        figure.set_size_inches(9, 3.3)
        against_fit, quantiles = figure.subplots(1, 2, sharey=True)
        errors = np.sort(model.residuals)
        expected = ndtri(np.arange(1, len(errors) + 1) / (len(errors) + 1))
        against_fit.plot(model.fitted, model.residuals, ".", alpha=0.5, rasterized=True)
        against_fit.axhline(0, color="black", linewidth=0.9)
        against_fit.set(title="Against the fit", xlabel=f"Fitted {_response(model)}")
        against_fit.set_ylabel("Residual")
        quantiles.plot(expected, errors, ".", alpha=0.5, rasterized=True)
        quantiles.plot(expected, expected * errors.std(), color="black", linewidth=0.9)
        quantiles.set(title="Q-Q plot", xlabel="Normal quantile (standard deviations)")

    return Chart(name, *title_and_note("residuals", model.trials, response=_response(model)), draw)


def _response(model: Model) -> str:
    return printable(f"log10 {model.response}" if model.log else model.response)
