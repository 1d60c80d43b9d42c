"""An operator's shell, whose `ssh` knows the names of a site's hosts."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.sites.site import SECMIG


class Workstation:
    def __init__(self, site, folder, addresses=None):
        self.site, self.folder = site, folder
        (programs := folder / "bin").mkdir()
        self.add_program("ssh", [shutil.which("ssh"), "-F", site.config])
        if any(host.emulated for host in site.hosts.values()):
            # An emulated host takes ten times as long to start the programs that the check asks.
            patient = 'if [ "$1" = check ]; then set -- "$@" --timeout 200s; fi; exec "$0" "$@"'
            self.add_program("secmig", ["sh", "-c", patient, SECMIG])
        self._path = os.pathsep.join([str(programs), str(Path(SECMIG).parent), os.environ["PATH"]])
        addresses = addresses or {name: host.address for name, host in site.hosts.items()}
        lines = (f"root@{name}={address}\n" for name, address in addresses.items())
        (folder / "hosts.txt").write_text("".join(lines))

    def add_program(self, name, words):
        program = self.folder / "bin" / name
        program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        program.chmod(0o755)

    def types(self, lines, status=0):
        options = {"cwd": self.folder, "env": os.environ | {"PATH": self._path}, "timeout": 3600}
        done = subprocess.run(["sh", "-ec", lines], capture_output=True, text=True, **options)
        assert done.returncode == status, f"{lines}\n{done.stdout}{done.stderr}"
        return done.stdout

    def reads(self, *options):
        text = self.types(" ".join(["secmig rollout", *options]))
        self._loop, self.modern_only, self.way_back = re.findall(r"^#   \$ (.*)", text, re.M)
        return re.findall(
            r"^# \d+\. On (each host|your \w+)(.*?)(?=^# \d+\. On |\Z)", text, re.M | re.S
        )

    def types_on_each_host(self, lines):
        (self.folder / "step.sh").write_text(f"{lines}\n")
        assert "Stopped" not in (output := self.types(self._loop)), output
