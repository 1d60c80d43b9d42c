"""Reads the tables of a composed report as text."""

from dataclasses import replace

from secmig.records.display.blocks import TextTable


def as_text(table):
    groups = {name: [[*map(str, row)] for row in rows] for name, rows in table.groups.items()}
    return replace(table, groups=groups)


def block(report, name):
    named = next(each for each in report.blocks if each.name == name)
    return as_text(named) if isinstance(named, TextTable) else named


def overview(report):
    return as_text(report.parts[0].table)
