"""Stored audits, and the page that is filed with each."""

import json
from pathlib import Path

import pytest

from secmig.audit import page
from secmig.records.audit import AuditRecord

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = sorted(FIXTURES.glob("audit-*/*.json"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_audit_opens_whole(path):
    stored = json.loads(path.read_text())
    record = AuditRecord.model_validate(stored)
    assert record.model_dump(mode="json", exclude_unset=True) == stored


def test_an_audit_that_did_not_locate_the_vm_stands_as_no_pass():
    first = [AuditRecord.model_validate_json(path.read_text()) for path in STORED[:2]]
    found = [(each.verdict, each.arrived, each.standing) for each in first]
    assert found == [("encrypted", False, "unknown"), ("plaintext", False, "plaintext")]


def test_text_stays_text_and_no_earlier_page_is_replaced(tmp_path):
    record = AuditRecord.model_validate_json(STORED[-1].read_text())
    record = record.model_copy(update={"run_by": "<script>", "reason": "<script>"})
    pages = {page.write(record, tmp_path) for _ in range(2)}
    assert len(pages) == 2
    assert "<script>" not in pages.pop().read_text()
