"""Invented trials with known throughputs. They test the advice, and measure nothing."""

import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from secmig.cli.main import app
from secmig.records.units import MIB


@pytest.fixture
def secmig():
    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    return run


@pytest.fixture
def advise(secmig, monkeypatch):
    monkeypatch.chdir(Path(__file__).with_name("cases"))
    return lambda line: json.loads(secmig("advise", *line.split(), "--json"))


@pytest.fixture
def trial():
    def make(tunnel="tls:aes256-gcm", mib_s=100, **columns):
        """Sends 1,000 MiB of data and 10 MiB again, with 50 ms of switchover."""
        return {
            "kind": "migration",
            "outcome": "completed",
            "emulated": False,
            "hypervisor": "kvm",
            "route": "a->b",
            "mode": "precopy",
            "tunnel": tunnel,
            "downtime_limit_ms": 5000,
            "bytes_sent": 1010 * MIB,
            "total_time_s": 1010 / mib_s,
            "dirty_pages": 10 * 256,
            "downtime_observed_ms": 50 + 10_000 / mib_s,
            "cipher_seen": tunnel.partition(":")[2] or None,
            "plaintext_seen": tunnel in ("none", "relay", "stunnel:null"),
            "stranger_refused": True if ":" in tunnel else None,
            "memory_verified": True,
        } | columns

    return make


@pytest.fixture
def ask(tmp_path, secmig):
    def ask(*rows, vms=None, on=None, text=False, **changes):
        """Asks about 1,000 MiB that is dirtied at 10 MiB/s, or about the lines of a list."""
        sources = []
        # Each file has the same columns in every row, as an export of one kind has.
        for number, keys in enumerate(dict.fromkeys(map(tuple, rows))):
            sources.append(tmp_path / f"trials-{number}.csv")
            with sources[-1].open("w", newline="") as file:
                (writer := csv.DictWriter(file, keys)).writeheader()
                writer.writerows(row for row in rows if tuple(row) == keys)
        options = {"memory": "1000MiB", "dirty_rate": "10MiB/s"}
        if vms is not None:
            (path := tmp_path / "vms.csv").write_text("\n".join(vms) + "\n")
            options = {"vms": path}
        options |= {"link": "10Gbit", "for": on} | changes
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
        if text:
            return secmig("advise", *sources, *words)
        return json.loads(secmig("advise", *sources, *words, "--json"), parse_constant=pytest.fail)

    return ask
