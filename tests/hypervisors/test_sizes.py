import subprocess
import sys
import uuid
from xml.etree import ElementTree

import pytest

from secmig.hypervisors.libvirt import sizes
from secmig.records.units import GIB, MIB

#: It marks 64 MiB as QEMU marks guest RAM, writes data to a quarter and zeros to another, and
#: holds 100 MiB of its own.
LIKE_QEMU = """
import mmap, os
ram = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
ram.madvise(mmap.MADV_DONTFORK)
ram.write(os.urandom(16 << 20) + bytes(16 << 20))
own = os.urandom(1 << 20) * 100
input("ready\\n")
"""


@pytest.mark.lab
def test_only_the_guests_data_counts_and_an_unseen_vm_has_no_size():
    seen, unseen = str(uuid.uuid4()), str(uuid.uuid4())
    command, pipe = [sys.executable, "-c", LIKE_QEMU, "-uuid", seen], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        assert sizes.used_bytes("qemu:///system", [seen, unseen]) == {seen: 16 * MIB}


@pytest.mark.parametrize(
    ("metadata", "layered_gib"),
    [("", 5), ('<instance xmlns="http://openstack.org/xmlns/libvirt/nova/1.1"/>', 1)],
)
def test_a_disk_counts_with_the_room_that_its_copy_sends(metadata, layered_gib):
    layers = [
        ("vda", 100 * GIB, 30 * GIB),  # a sparse raw file
        ("vdb", 50 * GIB, 50 * GIB),  # a logical volume
        ("vdc", 20 * GIB, GIB),  # an overlay, and then its backing file
        ("vdc", 20 * GIB, 4 * GIB),
    ]
    statistics = {"block.count": len(layers)}
    for index, (name, capacity, physical) in enumerate(layers):
        fields = {"name": name, "capacity": capacity, "physical": physical, "allocation": 4096}
        statistics |= {f"block.{index}.{field}": value for field, value in fields.items()}
    domain = ElementTree.fromstring(f"<domain><metadata>{metadata}</metadata></domain>")
    expected = {"vda": 30 * GIB, "vdb": 50 * GIB, "vdc": layered_gib * GIB}
    assert sizes.disk_bytes(statistics, domain) == expected
