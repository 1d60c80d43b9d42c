"""The move that `advise` prints for libvirt, of a VM with one local and one shared disk."""

import csv
import json
import os
from contextlib import contextmanager
from pathlib import PurePosixPath

import pytest

from secmig.hosts.templates import render, script
from support.lab import secmig
from tests.sites import images
from tests.sites.images import FILES
from tests.sites.site import DISK, VM, on_lab_hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

ROOTS = {"9.0": images.DEBIAN_12_ROOT, "11.": images.HOST_ROOT}
CEILING = (
    "kind,tunnel,repeat,total_time_s,bytes_sent,outcome\n"
    "migration,tls:aes256-gcm,1,2,2000000000,completed\n"
)
VMS = "vm,memory,dirty_rate,local_disk,local_disks\ncanary,1GiB,1MiB/s,1GiB,vdb\n"


@pytest.fixture(scope="module", params=ROOTS)
def site(request):
    with on_lab_hosts(root=ROOTS[request.param]) as made:
        for host in made.hosts.values():
            assert host.run(["virsh", "--version"]).startswith(request.param)
            host.run(script(FILES / "certify.sh", host.store, host.address))
        yield made


@contextmanager
def running(site, image):
    """Starts the VM with this file as its second disk, and yields the shared disk's file."""
    storage, source = site.client, site.hosts["node1"]
    storage.write(shared := storage.folder / "shared.img", os.urandom(1 << 20))
    serve = ["qemu-nbd", "--persistent", "--shared=4", "-f", "raw", "-b", storage.address, shared]
    site.hosts["node2"].write(image, bytes(1 << 20))
    source.write(image, os.urandom(1 << 20))
    domain = render(FILES / "two-disks.xml", name=VM, storage=storage.address, image=image)
    source.feed(["virsh", "define", "/dev/fd/0"], domain)
    with storage.listening(serve, 10809):
        source.run(["virsh", "start", VM])
        try:
            yield shared
        finally:
            for name in site.hosts:
                site.run(name, "sh", "-c", f"virsh destroy {VM}; virsh undefine {VM}")


def surveyed_disks(site):
    socket = f"/proc/{site.hosts['node1'].init_pid}/root/run/libvirt/libvirt-sock"
    done = secmig("survey", f"qemu+unix:///system?socket={socket}", "--windows", "1s")
    return next(csv.DictReader(done.stdout.splitlines()))["local_disks"]


def move(site, folder, disks, vms=VMS, edit=str, ceiling=CEILING):
    (folder / "ceiling.csv").write_text(ceiling)
    (folder / "vms.csv").write_text(vms)
    options = ["--vms", folder / "vms.csv", "--link", "10Gbit", "--for", "libvirt", "--json"]
    advice = secmig("advise", folder / "ceiling.csv", *options)
    assert advice.returncode == 0, advice.stderr
    variables = (
        f"VM={VM} DESTINATION=root@node2 COPY_DISKS={disks} "
        f"DESTINATION_ADDRESS={site.hosts['node2'].address}"
    )
    commands = json.loads(advice.stdout)["steps"][-1]["commands"]
    return site.run("node1", "sh", "-c", edit("\n".join([variables, *commands])))


def test_only_the_local_disk_is_copied(site, tmp_path):
    source, destination = site.hosts.values()
    with running(site, PurePosixPath(DISK)) as shared:
        written = site.client.run(["stat", "-c", "%y", shared])
        assert surveyed_disks(site) == "vdb"
        done = move(site, tmp_path, "vdb")
        assert done.returncode == 0, done.stderr
        assert destination.run(["virsh", "domstate", VM]).strip() == "running"
        assert destination.run(["sha256sum", DISK]) == source.run(["sha256sum", DISK])
        assert site.client.run(["stat", "-c", "%y", shared]) == written


@pytest.mark.parametrize("disks", ["vdb", "yes"], ids=["a shared file", "no such disk"])
def test_a_disk_that_must_not_be_copied_stops_the_move(site, tmp_path, disks):
    source = site.hosts["node1"]
    with running(site, source.store / "both.img"):
        done = move(site, tmp_path, disks)
        assert (done.returncode, disks in done.stderr) == (1, True)
        assert source.run(["virsh", "domstate", VM]).strip() == "running"
        assert source.run(["find", source.store, "-name", "both.img.*"]) == ""


@pytest.mark.parametrize("postcopy", [False, True], ids=["as printed", "with post-copy"])
def test_the_move_of_a_busy_vm_and_its_remedy_are_accepted(site, tmp_path, postcopy):
    parallel, throttle = "--parallel --parallel-connections 2", "--auto-converge"

    def edit(commands):
        assert (parallel in commands, throttle in commands) == (True, True)
        remedy = commands.replace(throttle, "--postcopy --postcopy-after-precopy")
        return remedy.replace(parallel, "") if postcopy else commands

    vms = "vm,memory,dirty_rate,working_set,local_disk\ncanary,64GiB,3GiB/s,8GiB,1GiB\n"
    with running(site, PurePosixPath(DISK)):
        done = move(site, tmp_path, "vdb", vms, edit)
        assert done.returncode == 0, done.stderr
        assert site.hosts["node2"].run(["virsh", "domstate", VM]).strip() == "running"


def test_zlib_is_advised_where_it_is_quicker_and_needs_a_recent_libvirt(site, tmp_path):
    ceiling = (
        "kind,tunnel,compression,repeat,total_time_s,bytes_sent,outcome\n"
        "migration,tls:aes256-gcm,none,1,8,2000000000,completed\n"
        "migration,tls:aes256-gcm,zlib-0,1,4,2000000000,completed\n"
    )
    recent = not site.hosts["node1"].run(["virsh", "--version"]).startswith("9.0")

    def edit(commands):
        assert "--comp-methods zlib --comp-zlib-level 0" in commands
        return commands

    with running(site, PurePosixPath(DISK)):
        done = move(site, tmp_path, "vdb", edit=edit, ceiling=ceiling)
        assert (done.returncode == 0) == recent, done.stderr
        host = site.hosts["node2" if recent else "node1"]
        assert host.run(["virsh", "domstate", VM]).strip() == "running"
