from pathlib import Path

import pytest

from secmig.hosts.profiles import BUILT_IN
from secmig.records import columns
from secmig.records.columns import Better, Join, Role, common, factors, imported
from secmig.records.run_folder import RunFolder
from secmig.study.kinds.table import KINDS

FIXTURES = Path(__file__).parents[1] / "fixtures"


def names(kind):
    return [column.name for column in columns.results(kind)]


def test_each_kind_of_study_has_its_results_declared():
    assert set(columns.KINDS) == set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_each_factor_is_declared_with_its_unit(kind):
    for factor in KINDS[kind].factors(BUILT_IN):
        column = columns.declared(factor.column)
        assert (column.role, column.unit) == (Role.FACTOR, factor.unit), factor.name


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_each_column_of_a_real_run_is_declared_and_keeps_its_place(path):
    folder = RunFolder(path)
    assert [name for name in folder.rows()[0] if not columns.declared(name)] == []
    recorded = list(folder.trials()[0].metrics)
    assert [name for name in names("migration") if name in recorded] == recorded


def test_no_name_is_declared_in_two_ways():
    results = (column for kind in columns.KINDS for column in columns.results(kind))
    assert {*factors.FACTORS, *common.TRIAL, *imported.RESULTS, *results} == set(columns.ALL)


def test_a_name_that_ends_in_a_unit_is_declared_with_that_unit():
    for column in columns.ALL:
        assert columns.infer_undeclared(column.name).unit in ("", column.unit), column.name


def test_each_result_of_a_migration_says_how_guests_join():
    joins = {column.name: column.join for column in columns.results("migration")}
    assert None not in joins.values()
    assert joins["source_cpu_s"] is joins["pages_dirtied"] is Join.SUM
    assert Join.SUM not in (joins["source_throttled_s"], joins["source_cores"])


@pytest.mark.parametrize(
    ("name", "role", "better"),
    [
        ("memory_checked_bytes", Role.NOTE, Better.NEITHER),
        ("dirty_pages_per_s", Role.METRIC, Better.LOWER),
        ("pages_dirtied", Role.METRIC, Better.NEITHER),
        ("disk_bytes", Role.FACTOR, Better.NEITHER),
        ("upload_mbit_s", Role.METRIC, Better.HIGHER),
        ("total_time", Role.METRIC, Better.LOWER),
        ("kernel_version", Role.NOTE, Better.NEITHER),
        ("rack", Role.FACTOR, Better.NEITHER),
    ],
)
def test_only_an_undeclared_column_is_judged_by_its_name(name, role, better):
    assert (columns.describe(name).role, columns.describe(name).better) == (role, better)
