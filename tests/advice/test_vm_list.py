import math

import pytest

from secmig.advice import vm_list
from secmig.advice.question import TypedDirtying
from secmig.records.errors import InputError
from secmig.records.units import GIB, MIB


@pytest.fixture
def read(tmp_path):
    def read(text, typed=None):
        (path := tmp_path / "vms.csv").write_text(text)
        return vm_list.read(path, {}, typed)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "vm,memory_bytes,used_bytes,window_s,dirty_bytes\n007,4294967296,1610612736,2,41943040\n",
        "My VMs\n\nVM;Memory (GiB);Used (GiB);Window (ms);Dirty (MiB)\r\n007;4;1,5;2000;40\r\n",
        'vm,memory,used,window,dirty\n007,4 GiB,"1,536.0 MiB",2 s,40MiB\n',
        "vm,memory,used,dirty_rate,working_set\n007,4G,1.5G,20MiB/s,40M\n",
        "vm,memory,used,dirty_rate,working_set\n007,4G,1.5G,5120 pages/s,40M\n",
        'vm,memory,used,Dirty rate (pages/s),working_set\n007,4G,1.5G,"5,120",40M\n',
        "vm,memory,used,dirty_pages_per_s,working_set\n007,4G,1.5G,5120,40M\n",
        "vm,memory,process,dirty_rate,working_set\n007,4G,1.5G,20MiB/s,40M\n",
        "vm,memory,used,dirty_rate,working_set\n007,4G,1.5G,167.77216 Mbit/s,40M\n",
    ],
)
def test_a_vm_is_the_same_however_it_is_written(read, text):
    (vm,) = read(text).vms
    assert (vm.name, vm.data_bytes, vm.zero_bytes) == ("007", 1.5 * GIB, 2.5 * GIB)
    assert (vm.dirty_rate_bytes_per_s, vm.working_set_bytes) == (20 * MIB, 40 * MIB)


def test_a_name_is_one_vm_on_each_host(read):
    found = read("vm,host,memory,dirty_rate\nweb,a,1G,0\nweb,b,2G,unlimited\n").vms
    assert [(x.host, x.dirty_rate_bytes_per_s) for x in found] == [("a", 0), ("b", math.inf)]


def test_names_that_differ_only_in_case_stay_apart_with_a_warning(read):
    found = read("vm,memory,window,dirty\nweb,1G,1s,1M\nWEB,1G,2s,2M\n")
    assert [each.name for each in found.vms] == ["web", "WEB"]
    assert "counts apart" in found.warnings[0]


def test_a_misspelt_column_is_not_ignored_in_silence(read):
    (warning,) = read("vm,memory,dirty_rate,local_dsk_bytes\nweb,1G,0,5\n").warnings
    assert "did you mean 'local_disk_bytes'" in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vm,memory\nweb,1G", "it has no dirtying"),
        ("vm,memory,dirty_rate", "lists no VM"),
        ("vm,memory,dirty_rate\nweb,4096,0", "line 2, column memory: '4096' has no unit"),
        ("vm,memory,dirty_rate\nweb,1G,20Mib/s", "bits or bytes"),
        ("vm,memory (Gib),dirty_rate\nweb,1,0", "bits or bytes"),
        ("vm,memory,dirty_rate\nweb,-1G,0", "negative"),
        ("vm,memory_bytes,dirty_rate\nweb,1e17,0", "more than any VM has"),
        ("vm,memory,dirty_rate\nweb,1G,", "VM 'web': it has no dirtying"),
        ("vm,memory,dirty_rate\nweb,,0", "memory is missing"),
        ("vm,memory,dirty_rate\n,1G,0", "names no VM"),
        ("vm,memory,used,dirty_rate\nweb,1G,2G,0", "used is 2GiB, which is more"),
        ("vm,memory,used,dirty_rate\nweb,1G,0,0", "used is 0B, which is too little"),
        ("vm,memory_bytes,dirty_rate\nweb,8192,0", "memory is 8KiB, which is too little"),
        ("vm,memory,dirty_rate,working_set\nweb,1G,9MiB/s,0", "working_set of less than a page"),
        ("vm,memory,dirty_rate" + "\nweb,1G,9MiB/s" * 3, "lines 2, 3, 4 each list it"),
        ("vm,memory,window,dirty\nweb,1G,0s,1M", "not a window"),
        ("vm,memory,window,dirty\nweb,1G,,1M", "without window_s"),
        ("vm,memory,window,dirty\nweb,1G,1s,2G", "count each page once"),
        ("vm,memory,window,dirty\nweb,1G,1s,1M\nweb,2G,2s,1M", "different memory"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text + "\n")


def test_figures_that_look_to_be_in_another_unit_are_doubted(read):
    found = read("vm,memory_bytes,local_disk_bytes,dirty_rate_bytes_per_s\nweb,8388608,100,40\n")
    assert [each.split(": ")[1].split()[0] for each in found.warnings] == [
        *("memory", "local_disk", "dirty_rate")
    ]


@pytest.mark.parametrize("name", ["total", "Sum", "mean"])
def test_a_vm_may_be_named_like_a_row_of_totals(read, name):
    found = read(f"vm,host,memory,dirty_rate\n{name},a,1G,0\nweb,a,1G,0\nTotal,,2G,0\n")
    assert [each.name for each in found.vms] == [name, "web"]
    dropped, kept = found.warnings
    assert ("counts as a VM" in kept, "left out 'Total'" in dropped) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        "VM;Powerstate;Template;Memory;In Use MiB;Host\nweb;poweredOn;False;4.096;9;a\n"
        "old;poweredOff;False;8.192;9;\nbase;poweredOn;True;1.024;9;a\n",
        '"ID","Name","Status","Power State","Flavor","Host"\n'
        """"1f","web","ACTIVE","Running","{'ram': 4096, 'vcpus': 2}","a"\n"""
        """"2e","old","SHELVED_OFFLOADED","Shutdown","{'ram': 512}",""\n""",
        "+----+------+---------+------+------+\n| ID | Name | Status  | RAM  | Host |\n"
        "+----+------+---------+------+------+\n| 1f | web  | ACTIVE  | 4096 | a    |\n"
        "| 2e | old  | SHUTOFF | 512  | a    |\n+----+------+---------+------+------+\n",
    ],
    ids=["RVTools", "openstack -f csv", "openstack's table"],
)
def test_an_inventory_gives_its_running_vms(read, text):
    found = read(text, TypedDirtying(MIB, 8 * GIB))
    (vm,) = found.vms
    assert (vm.name, vm.host, vm.data_bytes, vm.working_set_bytes) == ("web", "a", 4 * GIB, 4 * GIB)
    assert len(found.warnings) == 1


def test_the_typed_rate_serves_only_the_rows_that_have_none(read):
    found = read("vm,memory,dirty_rate\na,1G,0\nb,1G,\n", TypedDirtying(MIB))
    assert [each.dirty_rate_bytes_per_s for each in found.vms] == [0, MIB]
