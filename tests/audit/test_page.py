"""Stored audits, and the page that is filed with each."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from secmig.audit import page
from secmig.records.audit import AuditRecord
from support.lab import secmig

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = sorted(FIXTURES.glob("audit-*/*.json"))


def test_an_audit_that_did_not_locate_the_vm_stands_as_no_pass():
    first = [AuditRecord.model_validate_json(path.read_text()) for path in STORED[:2]]
    found = [(each.verdict, each.arrived, each.standing) for each in first]
    assert found == [("encrypted", False, "unknown"), ("plaintext", False, "plaintext")]


def test_a_verdict_that_was_edited_to_pass_is_not_exported(tmp_path):
    edited = json.loads(STORED[1].read_text()) | {"verdict": "encrypted"}
    (path := tmp_path / "audit-1.json").write_text(json.dumps(edited))
    assert (secmig("export", STORED[1]).returncode, secmig("export", path).returncode) == (0, 2)


def test_text_stays_text_and_no_earlier_page_is_replaced(tmp_path):
    record = AuditRecord.model_validate_json(STORED[-1].read_text())
    record = record.model_copy(update={"run_by": "<script>", "reason": "<script>"})
    pages = {page.write(record, tmp_path) for _ in range(2)}
    assert len(pages) == 2
    assert "<script>" not in pages.pop().read_text()


@pytest.mark.parametrize("altered", [None, "*.json", "*.html", "SHA256SUMS"])
def test_the_manuals_signature_holds_only_for_unaltered_evidence(tmp_path, altered):
    manual = (FIXTURES.parents[1] / "docs" / "audit.md").read_text()
    sign, verify = re.findall(r"```sh\n([^`]*ssh-keygen -Y[^`]*)```", manual)
    page.write(AuditRecord.model_validate_json(STORED[-1].read_text()), tmp_path / "evidence")

    def typed(lines, folder):
        environment = os.environ | {"HOME": str(tmp_path)}
        return subprocess.run(["sh", "-ec", lines], cwd=folder, env=environment).returncode

    key = "mkdir .ssh; ssh-keygen -q -N '' -t ed25519 -f .ssh/id_ed25519"
    assert typed(f"{key}; cp .ssh/id_ed25519.pub evidence/ops.pub\n{sign}", tmp_path) == 0
    if altered:
        path = next((tmp_path / "evidence").glob(altered))
        path.write_text(path.read_text() + "\n")
    assert (typed(verify, tmp_path / "evidence") == 0) == (altered is None)
