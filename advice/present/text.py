"""Writes a plan for the terminal. The warnings are part of it, so that saved advice keeps them."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len, set_cell_size

from secmig.advice.plan import DrainPlan
from secmig.advice.present import summary, tables
from secmig.analysis.present.labels import printable
from secmig.records.units import show_size

_MOST_ROWS, _MOST_NOTES = 100, 20


def as_text(plan: DrainPlan) -> str:
    steps = plan.steps()
    text = "\n".join(map(printable, _lines(plan))).strip()
    return f"{text}\n\n{steps.text}" if steps else f"{text}\n"


def _lines(plan: DrainPlan) -> Iterator[str]:
    vm, attention = plan.vm_list.hardest, tables.attention(plan)
    yield summary.answer(plan)
    yield from _table(tables.cost(plan))
    if plan.is_drain:
        yield from _table(tables.hosts(plan, _MOST_ROWS), len(plan.hosts))
        notes = [
            f"{' on '.join(filter(None, (own.name, own.host))) or 'The VM'} "
            f"(finishes: {finishes}). {' '.join(sentences)}"
            for own, finishes, sentences in attention
        ]
        yield from _list("These VMs need attention:", notes)
        yield from _table(tables.vms(plan, _MOST_ROWS), len(plan.vms))
    elif attention:
        yield from _list("What it needs:", attention[0][2])
    subject = f"{vm.name}, the hardest VM to move" if vm.name else "the VM"
    yield from ("", f"Predicted for {subject}, alone, with {show_size(vm.data_bytes)} of data:")
    yield from _table(tables.candidates(plan))
    yield from _list(summary.recommendation(plan), summary.reasons(plan), always=True)
    yield from _list("Before you rely on it:", summary.warnings(plan))


def _list(title: str, items: Iterable[str], always: bool = False) -> Iterator[str]:
    lines = [f"- {item}" for item in items]
    if lines or always:
        yield from ("", title, *lines[:_MOST_NOTES])
    if lines[_MOST_NOTES:]:
        yield f"- {len(lines) - _MOST_NOTES:,} more are in --json."


def _table(rows: tables.Rows, count: int = 0) -> Iterator[str]:
    """No cell is cut or folded, since the output is pasted into tickets."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    if rows:
        yield ""
    for row in rows:
        yield "  ".join(map(set_cell_size, row, widths)).rstrip()
    if count > _MOST_ROWS:
        yield f"{count - _MOST_ROWS:,} more rows are in --json."
