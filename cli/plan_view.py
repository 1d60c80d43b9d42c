"""Presents a study's plan in the terminal and as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator

from secmig.analysis.present import labels
from secmig.analysis.stats.levels import with_limits
from secmig.records.display.blocks import Block, Entry, Number, Paragraph, Rows, TextTable
from secmig.records.display.text import NOTHING, count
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
                "expected_time_s": round(planned.trial_s, 1),
            }
            for planned in plan.cells
        ],
        "order": [numbers[trial.planned.cell] for trial in plan.trials],
    }


def varying(plan: Plan) -> list[str]:
    """Returns the factors whose levels differ between cells."""
    cells = [planned.levels for planned in plan.cells]

    def distinct(columns: list[str]) -> int:
        return len({tuple(cell[column] for column in columns) for cell in cells})

    columns = [column for column in cells[0] if len({cell[column] for cell in cells} - {None}) > 1]
    # Null mostly follows from another factor, but for an unlimited link it is a level.
    for column in cells[0]:
        if distinct([*columns, column]) > distinct(columns):
            columns.append(column)
    return columns


def plan_blocks(plan: Plan) -> Iterator[Block]:
    settings, columns = plan.study.settings, varying(plan)
    yield Paragraph([f"{plan.study.name}: {settings.description or settings.kind}"], wrapped=True)
    shared = {
        column: f"{labels.heading(column)}: {level}"
        for planned in plan.cells
        for column in planned.levels
        if column not in columns
        and (level := _level(settings.kind, planned.levels, column)) != NOTHING
    }
    yield Paragraph(list(shared.values()), "Wherever they apply, the cells share these settings.")

    reasons = Counter(planned.unsupported for planned in plan.cells if planned.unsupported)
    numbers = {reason: number for number, reason in enumerate(reasons, start=1)}
    rows: Rows = [
        [
            *(_level(settings.kind, planned.levels, column) for column in columns),
            f"unsupported ({numbers[planned.unsupported]})"
            if planned.unsupported
            else Number(show_duration(planned.trial_s)),
        ]
        for planned in plan.cells
    ]
    notes = labels.footnotes(planned.levels for planned in plan.cells)
    yield TextTable([*map(labels.heading, columns), "Expected time"], {"": rows}, notes=notes)
    commands = {cell.needs.commands: cell.levels for cell in plan.cells if cell.needs.commands}
    for (there, back), levels in commands.items():
        ways = (("there", there), ("back", back))
        yield Paragraph([f"{levels['tunnel']}, {way}: {shlex.join(words)}" for way, words in ways])
    lines = [
        *(f"({number}) {reason}" for reason, number in numbers.items()),
        f"Cells: {len(plan.cells)}, of which unsupported: {reasons.total()}. "
        f"Repeats: {settings.repeats}. Trials: {len(plan.trials)}.",
        f"Expected: about {show_duration(plan.expected_s)} with boots and audits, and "
        f"{show_size(plan.disk_bytes)} of disk at a time. This is a rough prediction, which takes "
        "`auto` for TCG and leaves out image builds.",
    ]
    if goal := plan.study.goal:
        limit = f", or the run has taken {show_duration(goal.budget_s)}" if goal.budget_s else ""
        lines.append(
            f"Then it repeats cells until each cost is within {goal.precision_pct:g}%{limit}."
        )
    yield Paragraph(lines, wrapped=True)


def _level(kind: str, cell: Cell, column: str) -> Entry:
    level = with_limits(cell.but(kind=kind))[column]
    if isinstance(level, bool):
        return "on" if level else "off"
    text = labels.level(column, level)
    return Number(text) if isinstance(level, int | float) else text


def plan_warnings(plan: Plan) -> list[str]:
    return [f"Warning: {text}" for text in (*preflight.warnings(plan), *_shard_warnings(plan))]


def _shard_warnings(plan: Plan) -> list[str]:
    if not plan.split:
        return []
    (shard, shard_count), warnings = plan.shard, []
    groups = {shards.group(planned.cell) for planned in plan.cells}
    if not plan.trials:
        warnings.append(
            f"Shard {shard}/{shard_count} gets no trial. Cells that are compared with each other "
            f"stay on one shard, and this study has {count(len(groups), 'such group')}."
        )
    if plan.split.dealt or groups - plan.split.groups.keys():
        warnings.append(
            "This run keeps the split that it began with, which a new folder would not get: "
            "resume each of its other shards in that shard's own folder."
        )
    return warnings
