"""A real Nova follows the rollout, and is then checked, audited, imported and advised.

The tests share one site, and run in this order.
"""

import csv
import json
import re

import pytest

from tests.sites.fleet import Issuer
from tests.sites.nova import ADDRESSES, unstarted_nova
from tests.sites.site import VM
from tests.sites.workstation import Workstation

pytestmark = pytest.mark.site

RESTART_NOVA = "systemctl restart '*nova-compute.service'"
RESTART_LIBVIRT = "systemctl restart libvirtd.service"
CLOSE_TCP_PORT = "sed -i 's/^listen_tcp = 1/listen_tcp = 0/' /etc/libvirt/libvirtd.conf"
LINK_MBIT_S = 100


@pytest.fixture(scope="module")
def site():
    with unstarted_nova() as (made, stack):
        with made.explaining():
            made.start(stack)
            made.upload_image()
            made.create_server()
        yield made


@pytest.fixture(scope="module")
def operator(site, tmp_path_factory):
    return Workstation(site, tmp_path_factory.mktemp("workstation"), ADDRESSES)


@pytest.fixture(scope="module")
def before_rollout(site, operator):
    with site.explaining():
        return audit(site, operator), check(operator, status=1)


@pytest.fixture(scope="module")
def rolled_out(site, operator, before_rollout):
    with site.explaining():
        follow_rollout(site, operator)


def audit(site, operator, *options):
    with site.migrating() as words:
        command = [*site.client_command, *words]
        return site.audit(command, operator.folder / "audits", *options, moves=False)[1]


def check(operator, status=0):
    return json.loads(operator.types("secmig check --hosts hosts.txt --json", status))


def failed_rules(record):
    return {
        host["host"]: {
            finding["rule"]
            for finding in host["findings"]
            if finding["status"] not in ("pass", "warn")
        }
        for host in record["hosts"]
    }


def type_on(site, name, lines):
    done = site.run(name, "sh", "-ec", lines)
    assert done.returncode == 0, f"on {name}: {lines}\n{done.stdout}{done.stderr}"


def follow_rollout(site, operator):
    """Moves the server at each restart, while only one node has changed."""
    *steps, (_, last_check) = operator.reads("--for", "nova")
    for where, text in steps:
        if where != "each host":
            operator.types(f"#{text}")
        elif "systemctl restart" not in text:
            operator.types_on_each_host(f"#{text}")
        else:
            changed, unchanged = site.here, site.there
            type_on(site, changed, f"#{text}")
            site.migrate()
            # A node's nova.conf matters in one way when it sends, and in another when it receives.
            if RESTART_NOVA in text:
                site.migrate()
            type_on(site, unchanged, f"#{text}")
        if "--stage certificates" in text:
            operator.types_on_each_host(f"{operator.modern_only}\n{RESTART_LIBVIRT}")

    assert "listen_tcp = 0" in operator.types(f"#{last_check}", status=1)
    operator.types_on_each_host(f"{CLOSE_TCP_PORT}\n{RESTART_LIBVIRT}")
    operator.types(f"#{last_check}")


def import_logs(operator, logs, out):
    for number, log in enumerate(logs):
        (operator.folder / f"{out}.{number}.log").write_text(log)
    operator.types(f"secmig import {out}.*.log --tunnel tls:aes256-gcm --out {out}")
    return list(csv.DictReader((operator.folder / out).read_text().splitlines()))


def log_of_a_move(site, link_mbit_s):
    source = site.hosts[site.here]
    length = len(site.log(source.name))
    source.limit_link(link_mbit_s)
    try:
        site.migrate()
    finally:
        source.limit_link(None)
    return site.log(source.name)[length:]


def fill_memory(site, size):
    site.run(VM, "sh", "-c", f"head -c {size} /dev/urandom >>/dev/shm/data").check_returncode()


def apply_settings(site, settings):
    """Adds the printed lines to each nova.conf, and sees that Nova has read each of them."""
    lines = re.findall(r"^(?:\[\w+\]|\w+ = .*)$", settings, re.M)
    for name, host in site.hosts.items():
        text = "\n".join(["", *lines, ""]).replace("ADDRESS", ADDRESSES[name])
        host.feed(["tee", "-a", "/etc/nova/nova.conf"], text)
        length = len(site.log(name))
        type_on(site, name, RESTART_NOVA)
        in_effect = dict(re.findall(r"(\w+) += (\S+) log_opt_values", site.log(name)[length:]))
        for option, value in re.findall(r"^(\w+) = (.*)", text, re.M):
            assert in_effect[option].lower() == value, option
    return dict(line.split(" = ") for line in lines if " = " in line)


def test_novas_defaults_fail_the_check_and_the_audit(before_rollout):
    audited, checked = before_rollout
    assert audited["verdict"] == "plaintext", audited
    assert [host["platform"] for host in checked["hosts"]] == ["nova", "nova"]
    for rules in failed_rules(checked).values():
        assert rules >= {"encryption-required", "control-channel"}


def test_the_server_moves_at_each_step_of_the_rollout(site, rolled_out):
    # The audit's move, one at each of libvirt's three restarts, and two at each of Nova's two.
    assert len(site.migrations) == 1 + 3 + 2 * 2


def test_the_logs_give_one_row_for_each_move(site, operator, rolled_out):
    rows = import_logs(operator, map(site.log, site.hosts), "all.csv")
    (server,) = site.query("select uuid from nova.instances")
    moves = [(row["vm"], row["outcome"]) for row in rows]
    assert moves == [(server, "completed")] * len(site.migrations), rows
    # The log begins once the request has been scheduled, and so shows less than the clock.
    logged = sorted(float(row["total_time_s"]) for row in rows)
    for logged_s, clock_s in zip(logged, sorted(site.migrations), strict=True):
        assert clock_s / 4 < logged_s < clock_s, (logged, site.migrations)


def test_the_printed_settings_apply_and_the_move_takes_the_predicted_time(
    site, operator, rolled_out
):
    """The prediction rests on one move, which had less data and twice the link."""
    with site.explaining():
        # Nova counts the bytes every five seconds, so the move must last longer than that.
        fill_memory(site, "64M")
        import_logs(operator, [log_of_a_move(site, 2 * LINK_MBIT_S)], "earlier.csv")
    fill_memory(site, "128M")
    operator.types(f"secmig survey qemu+ssh://{site.here}/system --windows 1s,2s --out vms.csv")
    question = f"--vms vms.csv --link {LINK_MBIT_S}Mbit/s --downtime 2s --for nova"
    advice = json.loads(operator.types(f"secmig advise earlier.csv {question} --json"))
    (predicted_s,) = (vm["total_time_s"] for vm in advice["vms"])

    with site.explaining():
        options = apply_settings(site, advice["settings"])
        log = log_of_a_move(site, LINK_MBIT_S)
    limit_ms, steps = (int(options[f"live_migration_downtime{end}"]) for end in ("", "_steps"))
    assert int(re.search(r"Increasing downtime to (\d+)", log)[1]) == limit_ms // steps
    (row,) = import_logs(operator, [log], "later.csv")
    print(f"predicted {predicted_s}, and took {row['total_time_s']} s")
    assert predicted_s["value"] == pytest.approx(float(row["total_time_s"]), rel=0.25), advice


def test_memory_and_disk_move_encrypted_and_the_check_passes(site, operator, rolled_out):
    with site.explaining():
        site.openstack("server", "delete", "--wait", VM)
        site.create_server("with-disk")
        audited = audit(site, operator, "--disk")
    assert audited["verdict"] == "encrypted", audited
    assert (audited["memory_verified"], audited["disk_verified"]) == (True, True)
    assert 16514 in {stream["port"] for stream in audited["streams"]}
    checked = check(operator)
    assert checked["verdict"] == "pass", checked


def test_a_renewal_that_libvirt_refuses_leaves_it_running(site, operator, rolled_out):
    (step,) = (text for _, text in operator.reads("--for", "nova") if "listen for TLS" in text)
    site.hosts[site.there].feed(["tee", "/etc/pki/CA/cacert.pem"], Issuer(days=-1).pem)
    assert site.run(site.there, "sh", "-ec", f"#{step}").returncode == 1
    site.run(site.there, "virsh", "list").check_returncode()
