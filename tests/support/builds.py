"""A build of QEMU such as a user has: a script that names its own libraries and firmware."""

import shlex

from secmig.hosts.images.roots import HOST_ROOT


def own_build(folder, launch="exec", preload=None):
    root = HOST_ROOT.ensure() / "root"
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    loader += ["--preload", preload] if preload else []
    firmware = ["-L", root / "usr/share/qemu", "-L", root / "usr/share/seabios"]
    command = shlex.join(map(str, [*loader, root / "usr/bin/qemu-system-x86_64", *firmware]))
    folder.mkdir(parents=True, exist_ok=True)
    (script := folder / "qemu-system-x86_64").write_text(f'#!/bin/sh\n{launch} {command} "$@"\n')
    script.chmod(0o755)
    return script
