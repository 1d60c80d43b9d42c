"""How often the check logs in. A script that starts a local shell stands for ssh."""

import os
from pathlib import Path

import pytest

from secmig.audit.check import fleet, peers
from secmig.audit.check.targets import CheckTarget
from secmig.platforms.libvirt.settings import LibvirtSettings
from secmig.platforms.reading.settings import TlsEndpoint
from secmig.records.policy import Policy
from secmig.records.rollout import RolloutStage


@pytest.mark.parametrize(("at_once", "logins"), [(2, 2), (1, 4)])
def test_one_login_serves_both_rounds_unless_the_fleet_is_too_large(
    tmp_path, monkeypatch, at_once, logins
):
    (ssh := tmp_path / "ssh").write_text('#!/bin/sh\necho $$ >>"$0.pids"\nexec sh\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    endpoint, answers = TlsEndpoint("QEMU", ["root"], {}, True, None), []
    reader = ("libvirt", lambda _: LibvirtSettings(tls=[endpoint]))
    monkeypatch.setattr(fleet, "READERS", [reader])
    monkeypatch.setattr(fleet, "HOSTS_AT_ONCE", at_once)
    monkeypatch.setattr(peers, "ask", lambda host, *_: answers.append(host.output("echo", "up")))
    request = fleet.CheckRequest([CheckTarget("a"), CheckTarget("b")], Policy.DEFAULT, None, 20)
    fleet.check(request, RolloutStage.REQUIRED)
    pids = (tmp_path / "ssh.pids").read_text().split()
    assert (answers, len(pids)) == (["up\n"] * 2, logins)
    assert not any(Path("/proc", pid).exists() for pid in pids)
