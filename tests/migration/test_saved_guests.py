"""Saved guests that are kept between runs."""

import dataclasses
import os
from types import SimpleNamespace

import pytest

from secmig.hypervisors.contract import Machine, Nic
from secmig.hypervisors.qemu.driver import Qmp
from secmig.hypervisors.table import find
from secmig.migration import guest_cache
from secmig.migration.description import Content
from secmig.migration.saved_guests import SavedGuests, shape
from secmig.records.errors import InputError
from secmig.workloads.memory.load import MemoryRead, MemoryWrite
from support.lab import around


@pytest.fixture
def keep(tmp_path, monkeypatch):
    monkeypatch.setenv("SECMIG_CACHE", str(tmp_path))
    monkeypatch.setenv(guest_cache.SETTING, "250B")

    def save(name, size=100):
        (tmp_path / "saved").write_bytes(name.encode() * size)
        guest_cache.keep(name, tmp_path / "saved")
        for file in guest_cache.folder().glob("*"):
            os.utime(file, (0, file.stat().st_mtime - 10))

    return save


def test_the_guest_that_was_used_longest_ago_makes_room(keep, tmp_path):
    keep("a")
    keep("b")
    assert guest_cache.fetch("a", tmp_path / "copy")
    keep("c")
    keep("d", size=251)
    assert [name for name in "abcd" if guest_cache.fetch(name, tmp_path / "copy")] == ["a", "c"]
    assert (tmp_path / "copy").read_bytes() == b"c" * 100


def test_a_damaged_guest_is_dropped(keep, tmp_path):
    keep("a")
    (kept,) = guest_cache.folder().iterdir()
    kept.write_bytes(b"a" * 99 + b"b")
    assert not guest_cache.fetch("a", tmp_path / "copy")
    assert not kept.exists()


def test_a_size_that_is_no_size_names_its_setting(monkeypatch):
    monkeypatch.setenv(guest_cache.SETTING, "lots")
    with pytest.raises(InputError, match="SECMIG_SAVED_GUESTS: 'lots' is not a size"):
        guest_cache.room_bytes()


def test_all_that_shapes_a_guest_is_in_its_name_and_its_dirty_rate_is_not():
    def host(software):
        return SimpleNamespace(software=software, build=None)

    machine = Machine(SimpleNamespace(digest="a"), 1, 1, moves_to=(host("new"),))
    content = Content(MemoryWrite(4096), 1, "random")
    usual = {"hypervisor": find("tcg"), "host": host("new"), "machine": machine, "content": content}
    machines = [
        *({field: 2} for field in ("memory_bytes", "vcpus")),
        *({field: SimpleNamespace(digest="b")} for field in ("image", "data")),
        {"cpu_model": "qemu64"},
        {"nic": Nic("192.0.2.1/24", "mac")},
        {"moves_to": (host("old"),)},
    ]
    loads = [{"load": MemoryWrite(8192)}, {"load": MemoryRead(4096)}]
    changes = [
        {},
        {"host": host("old")},
        *({"hypervisor": each} for each in (find("kvm"), find("tcg", "libvirt"))),
        *({"machine": dataclasses.replace(machine, **each)} for each in machines),
        *(
            {"content": dataclasses.replace(content, **each)}
            for each in [*loads, {"fill_bytes": 2}, {"fill_kind": "text"}]
        ),
    ]
    assert len({shape(**usual | change) for change in changes}) == len(changes)
    assert dataclasses.replace(content, load=MemoryWrite(4096, 99)).as_saved() == content


@pytest.mark.lab
@pytest.mark.full
def test_a_later_run_boots_no_guest(migrate, rig, monkeypatch):
    # An earlier test's failure may have dropped the kept copy of the guest that this rig holds.
    monkeypatch.setattr(rig, "saved_guests", SavedGuests())
    migrate()
    boots = []
    around(monkeypatch, Qmp, "boot", before=lambda *arguments: boots.append(arguments))
    monkeypatch.setattr(rig, "saved_guests", SavedGuests())
    assert (migrate().memory_verified, boots) == (True, [])
