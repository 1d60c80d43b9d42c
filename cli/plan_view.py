"""A plan, as a person or a script reads it."""

import shlex
from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len
from rich.columns import Columns
from rich.console import Console
from rich.text import Text

from secmig.analysis.present import labels
from secmig.analysis.stats.levels import with_limits
from secmig.cli.terminal import new_grid, plain_console
from secmig.records.factors import Cell
from secmig.records.units import show_duration, show_size
from secmig.study import preflight, shards
from secmig.study.plan import Plan


def plan_as_json(plan: Plan) -> dict[str, object]:
    goal = plan.study.goal
    numbers = {planned.cell: number for number, planned in enumerate(plan.cells)}
    return {
        "study": plan.study.name,
        "kind": plan.study.settings.kind,
        "repeats": plan.study.settings.repeats,
        "precision_pct": goal and goal.precision_pct,
        "budget_s": goal and goal.budget_s,
        "trials": len(plan.trials),
        "expected_time_s": round(plan.expected_s),
        "disk_bytes": plan.disk_bytes,
        "cells": [
            {
                **planned.levels,
                "supported": not planned.unsupported,
                "reason": planned.unsupported,
                **({"commands": planned.needs.commands} if planned.needs.commands else {}),
                "expected_time_s": round(planned.estimate.trial_s, 1),
            }
            for planned in plan.cells
        ],
        "order": [numbers[trial.planned.cell] for trial in plan.trials],
    }


def varying(plan: Plan) -> list[str]:
    """The factors that tell the cells apart."""
    cells = [planned.levels for planned in plan.cells]

    def kinds(columns: list[str]) -> int:
        return len({tuple(cell[column] for column in columns) for cell in cells})

    columns = [column for column in cells[0] if len({cell[column] for cell in cells} - {None}) > 1]
    # Null mostly follows from another factor, but for an unlimited link it is a level.
    for column in cells[0]:
        if kinds([*columns, column]) > kinds(columns):
            columns.append(column)
    return columns


def print_plan(plan: Plan) -> None:
    console = plain_console()
    settings, columns = plan.study.settings, varying(plan)
    console.print(f"{plan.study.name}: {settings.description or settings.kind}")
    fixed = {
        column: f"{labels.heading(column)}: {level}"
        for planned in plan.cells
        for column in planned.levels
        if column not in columns
        and (level := _level(settings.kind, planned.levels, column)) != labels.NOTHING
    }
    console.print("", "Wherever they apply, the cells share these settings.", sep="\n")
    console.print(Columns(map(Text, fixed.values()), padding=(0, 3)))

    reasons = Counter(planned.unsupported for planned in plan.cells if planned.unsupported)
    notes = {reason: number for number, reason in enumerate(reasons, start=1)}
    rows = [
        [
            *(_level(settings.kind, planned.levels, column) for column in columns),
            f"unsupported ({notes[planned.unsupported]})"
            if planned.unsupported
            else show_duration(planned.estimate.trial_s),
        ]
        for planned in plan.cells
    ]
    console.print()
    _print_table(console, [*map(labels.heading, columns), "Expected time"], rows)
    console.print()
    for note in labels.footnotes(planned.levels for planned in plan.cells):
        console.print(note)
    commands = {cell.needs.commands: cell.levels for cell in plan.cells if cell.needs.commands}
    for (there, back), levels in commands.items():
        for way, command in (("there", there), ("back", back)):
            console.print(f"{levels['tunnel']}, {way}: {shlex.join(command)}", soft_wrap=True)
    for reason, number in notes.items():
        console.print(f"({number}) {reason}")
    console.print(
        f"Cells: {len(plan.cells)}, of which unsupported: {reasons.total()}. "
        f"Repeats: {settings.repeats}. Trials: {len(plan.trials)}.\n"
        f"Expected: about {show_duration(plan.expected_s)} with boots and audits, and "
        f"{show_size(plan.disk_bytes)} of disk at a time. This is a rough prediction, which takes "
        "`auto` for TCG and leaves out image builds."
    )
    if goal := plan.study.goal:
        limit = f", or the run has taken {show_duration(goal.budget_s)}" if goal.budget_s else ""
        console.print(
            f"Then it repeats cells until each cost is within {goal.precision_pct:g}%{limit}."
        )


def _level(kind: str, cell: Cell, column: str) -> str:
    level = with_limits(cell.but(kind=kind))[column]
    if isinstance(level, bool):
        return "on" if level else "off"
    return labels.level(column, level)


def _print_table(console: Console, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A heading may wrap. A level never does, even if the table outgrows the terminal."""
    table = new_grid()
    widths = [
        max(map(cell_len, (*heading.split(), *levels)))
        for heading, *levels in zip(headings, *rows, strict=True)
    ]
    for heading, width in zip(headings, widths, strict=True):
        table.add_column(heading, width=width)
    for row in rows:
        table.add_row(*row)
    console.width, usual = max(console.width, sum(widths) + 3 * len(widths)), console.width
    console.print(table)
    console.width = usual


def plan_warnings(plan: Plan) -> list[str]:
    return [f"Warning: {text}" for text in (*preflight.warnings(plan), *_shard_warnings(plan))]


def _shard_warnings(plan: Plan) -> list[str]:
    if not plan.split:
        return []
    (own, shard_count), found = plan.shard, []
    groups = {shards.group(planned.cell) for planned in plan.cells}
    if not plan.trials:
        found.append(
            f"Shard {own}/{shard_count} gets no trial. Cells that are compared with each other "
            f"stay on one shard, and this study has {labels.count(len(groups), 'such group')}."
        )
    if plan.split.dealt or groups - plan.split.groups.keys():
        found.append(
            "This run keeps the split that it began with, which a new folder would not get: "
            "resume each of its other shards in that shard's own folder."
        )
    return found
