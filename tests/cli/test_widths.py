"""Each table that a command prints fits the terminal, and keeps every number whole."""

import re
from pathlib import Path

import pytest
from reference import synthetic
from rich.cells import cell_len
from typer.testing import CliRunner

from secmig.audit import page
from secmig.audit.check import summary
from secmig.cli.main import app
from secmig.records.audit import TourRecord
from secmig.records.display import terminal
from secmig.records.display.blocks import Captioned, Code, Number, Paragraph, TextTable
from secmig.records.evidence import open_record

TESTS = Path(__file__).parents[1]
RUN, CASES = TESTS / "fixtures/format-2", TESTS / "advice/cases"
MEANS = synthetic.REFERENCE / "rsa-setup-cell-means-2017.csv"


def record(folder):
    return open_record(next((TESTS / "fixtures" / folder).glob("*.json")))


def tour():
    move = record("audit-3")
    return TourRecord.model_construct(moves=[move], verdict=move.verdict, stopped=None, vm_on="a")


COMMANDS = {
    "plan": ["plan", "tuning"],
    "report": ["report", RUN, "--out", "report.html"],
    "compare": ["compare", synthetic.THESIS, "--by", "hypervisor", "--baseline", "kvm"],
    "effects": ["effects", MEANS, "--response", "key_generation", "--factors", "A,B"],
    "advise": ["advise", RUN, "--vms", CASES / "proxmox-vms.csv", "--link", "1Gbit"],
}
#: These commands need hosts, so their output is made from stored records.
RECORDS = {
    "audit": lambda: page.for_terminal(record("audit-3")),
    "tour": lambda: page.tour_for_terminal(tour()),
    "check": lambda: summary.for_terminal(record("check-2")),
}


@pytest.fixture
def shown(monkeypatch, capsys):
    def show(width, *blocks):
        monkeypatch.setenv("COLUMNS", str(width))
        terminal.show(*blocks)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("command", [*COMMANDS, *RECORDS])
def test_a_commands_tables_fit_and_lose_nothing(command, shown, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    blocks = list(RECORDS.get(command, list)())
    if command in COMMANDS:
        with monkeypatch.context() as patch:
            patch.setattr(terminal, "show", lambda *printed: blocks.extend(printed))
            CliRunner().invoke(app, list(map(str, COMMANDS[command])), catch_exceptions=False)
    tables = [block for block in blocks if block and isinstance(block, TextTable)]
    assert tables
    for table in tables:
        for width in (60, 80, 120):
            text = shown(width, table)
            assert max(map(cell_len, text.splitlines())) <= width
            for cell in (cell for row in table.rows for cell in row):
                words = re.findall(r"[^\s:]+", str(cell))
                whole = [cell.value, cell.spread] if isinstance(cell, Number) else words
                assert all(part in text or part == "–" for part in whole), (cell, text)


def test_a_narrow_table_wraps_between_words_before_it_splits_a_name(shown):
    names = ["ssh:chacha20-poly1305", "stunnel:aes256-gcm"]
    rows = [[name, "22/33 unconverged", "plaintext, intact", "1 of 3 timed out"] for name in names]
    assert set(names) <= set(shown(60, TextTable([*"abcd"], {"": rows})).split())


@pytest.mark.parametrize("width", [24, 40, 61, 80, 200])
def test_wide_letters_and_many_numbers_fit(shown, width):
    rows = [
        [f"{'長い名前' * 9} {n}", *(Number(f"≥ {n},{k}00.5", f"[{n}.{k}, 9.9]") for k in range(6))]
        for n in (1, 2)
    ]
    text = shown(width, TextTable(["", *"abcdef"], {"group": rows}))
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(n.value in text and n.spread in text for row in rows for n in row[1:])
    assert text.count("長") == 18


def test_a_users_text_cannot_steer_the_terminal_or_add_a_line(shown):
    def output(text):
        table = TextTable([text, text], {text: [[text, Captioned(text, text)]]}, text, [text])
        return shown(200, table, Paragraph([text], text))

    text = output("[red]a\x1b[2J\nb")
    assert ("\x1b" in text, text.count("[red]a")) == (False, 10)
    assert text.count("\n") == output("a").count("\n")


def test_a_command_is_printed_whole_at_any_width(shown):
    command = "virsh migrate\t" + "--live " * 20 + "vm\n"
    assert shown(40, Code(command)) == command
