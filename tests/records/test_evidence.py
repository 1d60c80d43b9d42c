"""The stored audits and checks of each release."""

import json
from pathlib import Path

import pytest

from secmig.records.errors import InputError
from secmig.records.evidence import open_record, parse_record

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = sorted([*FIXTURES.glob("audit-*/*.json"), *FIXTURES.glob("check-*/*.json")])


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_record_opens_whole_and_knows_its_format(path):
    opened = open_record(path).model_dump(mode="json", exclude_unset=True)
    assert opened == json.loads(path.read_text()) | {"format": int(path.parent.name[-1])}


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_later_format_is_refused_as_such(path):
    later = json.loads(path.read_text()) | {"format": 99}
    with pytest.raises(InputError, match="format 99"):
        parse_record(json.dumps(later).encode(), path)
