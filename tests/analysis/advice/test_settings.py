import configparser
import shlex

import pytest

from secmig.analysis.advice.safety import AEAD
from secmig.records.errors import InputError
from secmig.tunnels.suites import SUITES


def commands(settings):
    lines = settings.replace("\\\n", "").splitlines()
    return [" ".join(shlex.split(line)) for line in lines if line.startswith(("virsh", "qm"))]


def test_each_platform_gets_the_best_that_it_has(trial, ask):
    rows = [
        trial("stunnel:aes128-gcm", 900),
        trial("ssh:aes128-gcm", 800, channels=2),
        trial(mib_s=700, compression="zstd"),
        trial(mib_s=600, channels=4),
        trial("ssh:aes128-ctr", 500, hypervisor="xen", downtime_limit_ms=None),
        trial("ssh:aes128-gcm", 100),
    ]
    picks = {on: ask(*rows, on=on).best.label for on in (None, "libvirt", "nova", "proxmox")}
    assert picks == {
        None: "tls:aes256-gcm, zstd, kvm",
        "libvirt": "tls:aes256-gcm, zstd, kvm",
        "nova": "tls:aes256-gcm, 4 channels, kvm",
        "proxmox": "ssh:aes128-gcm, kvm",
    }


def test_a_platform_without_a_measured_tunnel_is_told_what_to_measure(trial, ask):
    advice = ask(trial(), on="proxmox")
    assert advice.settings is None
    assert "such as ssh:aes128-gcm" in advice.verdict


def test_virsh_is_given_what_was_measured(trial, ask):
    assert commands(ask(trial(channels=4, compression="zstd"), on="libvirt").settings) == [
        "virsh -c qemu:///system migrate-setmaxdowntime $VM 300",
        "virsh -c qemu:///system migrate --live --persistent --undefinesource --tls --parallel "
        "--parallel-connections 4 --compressed --comp-methods zstd "
        "--migrateuri tcp://$DESTINATION_ADDRESS --listen-address $DESTINATION_ADDRESS "
        "--tls-destination $DESTINATION_ADDRESS $VM qemu+ssh://$DESTINATION/system",
    ]


def test_libvirts_own_tunnel_is_offered_no_postcopy(trial, ask):
    row = trial("libvirt:default", cipher_seen="aes256-gcm")
    advice = ask(row, on="libvirt", dirty_rate="1GiB/s")
    assert "--p2p --tunnelled --auto-converge" in commands(advice.settings)[1]
    assert "postcopy" not in advice.settings
    assert "Post-copy" not in " ".join(advice.remedies)


@pytest.mark.parametrize("cipher", AEAD)
def test_the_priority_names_the_cipher_as_the_measured_tunnel_did(trial, ask, cipher):
    settings = ask(trial(f"tls:{cipher}"), on="libvirt").settings
    assert f':-CIPHER-ALL:+{SUITES[cipher].gnutls}"' in settings


@pytest.mark.parametrize(("platform", "transport"), [("libvirt", "tls"), ("proxmox", "ssh")])
@pytest.mark.parametrize("asked", ["aes128-cbc", "default"])
def test_no_setting_turns_on_a_legacy_mode(trial, ask, platform, transport, asked):
    advice = ask(trial(f"{transport}:{asked}", cipher_seen="aes128-cbc"), on=platform)
    assert (advice.settings, advice.steps) == (None, [])
    assert "would turn on CBC" in advice.options[0].excluded


def test_nova_gets_native_tls_with_its_scheme_and_never_the_tunnel(trial, ask):
    settings = ask(trial(channels=2), on="nova", dirty_rate="1GiB/s", link="500Mbit").settings
    parser = configparser.ConfigParser()
    parser.read_string(settings.partition("# /etc/libvirt")[0])
    options = {key.removeprefix("live_migration_"): x for key, x in parser["libvirt"].items()}
    assert options == {
        "with_native_tls": "true",
        "scheme": "tls",
        "inbound_addr": "ADDRESS",
        "parallel_connections": "2",
        "downtime": "300",
        "downtime_steps": "3",
        "downtime_delay": "3",
        "permit_auto_converge": "true",
    }


def test_nova_refuses_a_downtime_below_its_least(trial, ask):
    with pytest.raises(InputError, match="below 100ms"):
        ask(trial(), on="nova", downtime="50ms")


def test_proxmox_gets_ssh_and_nothing_that_it_lacks(trial, ask):
    advice = ask(trial("ssh:aes128-gcm"), on="proxmox", dirty_rate="1GiB/s")
    assert "\nmigration: secure\n" in advice.settings
    assert "\nCiphers ^aes128-gcm@openssh.com\n" in advice.settings
    assert "qm set $VM --migrate_downtime 0.3" in commands(advice.settings)
    assert not any(word in " ".join(advice.remedies) for word in ("channels", "Post-copy"))


def test_proxmox_is_given_the_cipher_that_openssh_chose(trial, ask):
    advice = ask(trial("ssh:default", cipher_seen="chacha20-poly1305"), on="proxmox")
    assert "\nCiphers ^chacha20-poly1305@openssh.com\n" in advice.settings


def test_proxmox_ends_a_migration_that_plain_qemu_would_not(trial, ask):
    row = trial("ssh:aes128-gcm")
    assert ask(row, dirty_rate="150MiB/s").best.prediction.total_time_s.value is None
    throttled = ask(row, on="proxmox", dirty_rate="150MiB/s").best.prediction
    assert throttled.total_time_s.value > 20
    assert throttled.throttle_pct > 100 / 3
    forced = ask(row, on="proxmox", dirty_rate="unlimited", working_set="200MiB")
    assert forced.best.prediction.downtime_ms.value == pytest.approx(2050)
    assert "Proxmox raises the limit" in forced.verdict


@pytest.mark.parametrize("vm", [{"dirty_rate": "400MiB/s"}, {"memory": "64GiB"}])
def test_xbzrle_is_given_up_for_parallel_channels(trial, ask, vm):
    settings = ask(trial(compression="xbzrle"), on="libvirt", **vm).settings
    assert "--parallel" in commands(settings)[-1]
    assert "xbzrle" not in commands(settings)[-1]
    assert "leaves out xbzrle" in settings


def test_xbzrle_stays_on_one_channel_and_is_refused_on_more(trial, ask):
    assert "--comp-methods xbzrle" in ask(trial(compression="xbzrle"), on="libvirt").settings
    assert ask(trial(compression="xbzrle", channels=2), on="libvirt").settings is None


def test_the_text_holds_every_command_of_the_json(trial, ask):
    found = ask(trial(), on="libvirt").document()
    for number, step in enumerate(found["steps"], start=1):
        assert f"\n# {number}. " in found["settings"]
        assert all(command in found["settings"] for command in step["commands"])
