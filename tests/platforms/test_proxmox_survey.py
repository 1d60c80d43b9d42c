"""Runs the survey script in a real shell, with stand-ins that print what Proxmox's tools do."""

import os
import subprocess
from pathlib import Path

from secmig import platforms
from secmig.advice import vm_list
from secmig.records.units import GIB, MIB

STAND_INS = {
    "qm": """cat <<END
      VMID NAME                 STATUS     MEM(MB)    BOOTDISK(GB) PID
       100 VM 100               running    4096              32.00 1234
       101 running              stopped    2048              32.00 0
       102 db                   running    8192              32.00 1240
END""",
    "pvesh": "case $2 in */100/*) echo 'Dirty rate: 12 (MB/s)' ;; esac",
    "sleep": "",
}


def test_an_unnamed_vm_is_measured_and_one_without_readings_is_still_listed(tmp_path):
    for name, text in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    script = Path(platforms.__file__).with_name("proxmox") / "survey.sh"
    listed = subprocess.check_output(["sh", script], env={"PATH": f"{tmp_path}:{os.defpath}"})
    (path := tmp_path / "vms.csv").write_bytes(listed)
    unnamed, silent = vm_list.read(path, {}, None).vms
    assert (unnamed.name, unnamed.memory_bytes) == ("100", 4 * GIB)
    assert unnamed.dirty_rate_bytes_per_s == 12 * MIB
    assert (silent.name, silent.dirtying, bool(silent.reason)) == ("102", None, True)
