import pytest
from pytest import approx

from secmig.records.qemu_limits import REKEY_BYTES
from secmig.records.units import MIB

TLS, SLOW = "tls:aes256-gcm", {"tunnel": "ssh:aes128-ctr", "mib_s": 50}


def chosen(advice, key="tunnel"):
    return advice["recommended"][key]


def warned(advice, text):
    return any(text in each for each in advice["warnings"])


@pytest.mark.parametrize(
    ("tunnel", "columns", "reason"),
    [
        ("none", {}, "not encrypted"),
        ("stunnel:null", {}, "not encrypt"),
        ("ssh:3des-cbc", {}, "64-bit"),
        ("ssh:aes128-cbc", {}, "CBC"),
        ("tls:default", {"cipher_seen": "3des-cbc"}, "64-bit"),
        ("tls:default", {"cipher_seen": "TLS suite 0x0005"}, "does not list"),
        ("tls:default", {"cipher_seen": None}, "not seen"),
        (TLS, {"plaintext_seen": True}, "in the clear"),
        (TLS, {"stranger_refused": False}, "wrong key"),
        (TLS, {"cipher_seen": "aes128-gcm"}, "negotiated aes128-gcm"),
        (TLS, {"memory_verified": False}, "failed its check"),
        ("command:a", {"plaintext_seen": True}, "not encrypted"),
        ("command:a", {"plaintext_seen": None}, "weak|not known"),
        ("command:a", {"cipher_seen": "aes256-gcm", "protocol_seen": "TLS 1.0"}, "obsolete"),
        ("command:a", {"cipher_seen": "aes256-gcm", "weakness_seen": "anonymous"}, "anonymous"),
    ],
)
def test_an_unsafe_tunnel_is_never_recommended(trial, ask, tunnel, columns, reason):
    unsafe = trial(tunnel, 900, **{"cipher_seen": None} | columns)
    assert chosen(ask(unsafe, trial(**SLOW))) == SLOW["tunnel"]
    alone = ask(unsafe, on="libvirt")
    assert (alone["recommended"], alone["fallback"], alone["settings"]) == (None, None, None)
    assert any(each in alone["predictions"][0]["excluded"] for each in reason.split("|"))


@pytest.mark.parametrize(
    "failure",
    [
        {"plaintext_seen": True, "mode": "postcopy", "route": "c->d"},
        {"disk_tunnel": "same", "disk_bytes": 1 << 30, "disk_plaintext_seen": True},
        {"reason": "the connection was reset", "channels": 4},
    ],
)
def test_one_failure_counts_against_every_use_of_the_tunnel(trial, ask, failure):
    failed = trial(outcome="failed", **failure)
    assert chosen(ask(trial(), failed, trial(**SLOW))) == SLOW["tunnel"]
    assert warned(ask(failed, trial(**SLOW)), f"{TLS} is left out")


@pytest.mark.parametrize(
    "excused",
    [
        {"memory_verified": None, "memory_reason": "the guest did not answer"},
        {"fault": "cut", "reason": "the tunnel was killed"},
        {"mode": "postcopy", "reason": "QEMU crashed"},
        {"bytes_sent": REKEY_BYTES, "reason": "QEMU crashed"},
    ],
)
def test_a_failure_that_says_nothing_of_a_configuration_does_not_ban_it(trial, ask, excused):
    assert chosen(ask(trial(channels=2), trial(outcome="failed", **excused), trial(**SLOW))) == TLS


def test_one_failure_among_many_trials_of_a_study_bans_a_tunnel(trial, ask):
    rows = [trial(trial=f"cell-{repeat}") for repeat in range(30)]
    assert ask(*rows, trial(trial="cell-30", outcome="failed"))["recommended"] is None


@pytest.mark.parametrize(
    ("flawed", "warning"),
    [
        ({"plaintext_seen": None}, "Unaudited"),
        ({"tunnel": "stunnel:aes128-cbc"}, "legacy mode"),
        ({"emulated": True}, "Emulated"),
        ({"kind": "throughput"}, "no guest"),
    ],
)
def test_a_flawed_tunnel_is_a_last_resort_and_says_why(trial, ask, flawed, warning):
    assert chosen(ask(trial(**flawed), trial(**SLOW))) == SLOW["tunnel"]
    assert ask(trial(**flawed))["recommended"]
    assert warned(ask(trial(**flawed)), warning)


def test_a_command_is_recommended_by_name_without_settings(trial, ask):
    ipsec = trial("command:ipsec", cipher_seen=None, guest="canary", downtime_limit_ms=None)
    found = ask(ipsec, on="libvirt")
    assert (chosen(found), found["settings"]) == ("command:ipsec", None)
    assert chosen(found, "throughput")["limit"] == "command"
    assert ask(ipsec, policy="fips")["recommended"] is None


@pytest.mark.parametrize(("mib_s", "channels"), [(103, 1), (150, 4)])
def test_tuning_is_recommended_only_if_it_pays(trial, ask, mib_s, channels):
    found = ask(trial(), trial(mib_s=mib_s, channels=4))
    assert chosen(found, "channels") == channels
    assert found["reasons"][0].endswith("slower.") == (channels == 4)


def test_a_tunnel_is_judged_on_its_worst_shared_route(trial, ask):
    uneven = [trial(mib_s=500), trial(mib_s=20, route="b->a")]
    assert chosen(ask(*uneven, trial(**SLOW), trial(**SLOW, route="b->a"))) == SLOW["tunnel"]
    assert chosen(ask(*uneven, trial(**SLOW))) == TLS


def test_a_large_migration_steers_clear_of_the_rekey_crash(trial, ask):
    assert not warned(ask(trial(), memory="24GiB"), "GnuTLS")
    assert warned(ask(trial(), memory="24GiB", dirty_rate="60MiB/s"), "GnuTLS")
    assert chosen(ask(trial(), trial(mib_s=70, channels=2), memory="64GiB"), "channels") == 2
    # libvirt before 11.6 cannot choose ChaCha20, and then uses AES-GCM.
    for tunnel in (TLS, "tls:chacha20-poly1305"):
        found = ask(trial(tunnel), memory="64GiB", on="libvirt")
        assert (chosen(found, "channels"), chosen(found, "measured_channels")) == (2, 1)
        assert "--parallel-connections 2 " in found["settings"]


def test_a_tunnel_that_cannot_copy_a_disk_is_not_set_for_a_list_with_one(trial, ask):
    rows = trial("libvirt:default", 900, cipher_seen="aes256-gcm"), trial()
    for disk, tunnel in (("", "libvirt:default"), ("1GiB", TLS)):
        vms = ["vm,memory,dirty_rate,local_disk", f"a,1GiB,0,{disk}"]
        assert chosen(ask(*rows, vms=vms, on="libvirt")) == tunnel


@pytest.mark.parametrize(
    ("platform", "tunnel", "line"),
    [
        ("libvirt", TLS, 'migrate-setmaxdowntime "$VM" 380\n'),
        ("nova", TLS, "live_migration_downtime = 380\n"),
        ("proxmox", "ssh:aes128-gcm", "--migrate_downtime 0.38\n"),
    ],
)
def test_the_printed_limit_is_the_pause_less_the_switchover(trial, ask, platform, tunnel, line):
    found = ask(trial(tunnel, downtime_observed_ms=220), downtime="500ms", on=platform)
    assert (found["downtime_limit_ms"], line in found["settings"]) == (380, True)
    assert chosen(found, "downtime_ms")["high"] == approx(500)


def test_a_pause_that_the_switchover_alone_exceeds_is_said_to_be_out_of_reach(trial, ask):
    assert warned(ask(trial(downtime_observed_ms=700), downtime="500ms"), "No downtime limit keeps")
    assert not warned(ask(trial(), downtime="500ms"), "No downtime limit keeps")


def test_auto_converge_is_printed_only_where_it_is_predicted(trial, ask):
    calm, busy = (ask(trial(), dirty_rate=x, on="libvirt") for x in ("10MiB/s", "400MiB/s"))
    assert "--auto-converge" not in calm["steps"][-1]["commands"][-1]
    assert "--auto-converge" in busy["steps"][-1]["commands"][-1]
    assert (chosen(calm, "auto_converge"), chosen(busy, "auto_converge")) == (False, True)
    assert chosen(busy, "throttle_pct") >= 80
    assert [each["converges"] for each in busy["predictions"]] == [False, True]


def test_when_nothing_converges_the_remedies_start_with_channels(trial, ask):
    found = ask(trial(), dirty_rate="400MiB/s")
    assert (found["recommended"], found["fallback"]["total_time_s"]["value"]) == (None, None)
    assert [each.split()[0] for each in found["remedies"]] == [
        "Use",
        "A",
        "Auto-converge",
        "Post-copy",
    ]
    assert " 6 channels" in found["remedies"][0]
    assert " in 20 s" in found["remedies"][-1]
    assert (
        "Do not use post-copy"
        in ask(trial(), memory="20GiB", dirty_rate="400MiB/s")["remedies"][-1]
    )


@pytest.mark.parametrize(("wider", "link"), [([], "500Mbit"), ([8], "10Gbit")])
def test_channels_are_not_offered_where_they_cannot_help(trial, ask, wider, link):
    rows = [trial(channels=count) for count in (2, *wider)]
    assert "channels" not in ask(*rows, dirty_rate="400MiB/s", link=link)["remedies"][0]


def test_proxmox_settings_say_what_overrides_them(trial, ask):
    assert "replication:" in ask(trial("ssh:aes128-gcm"), on="proxmox")["settings"]


def test_a_saturated_measuring_machine_is_named(trial, ask):
    assert warned(ask(trial(machine_saturated=True)), "saturated in 1 of the 1")
    assert not warned(ask(trial(machine_saturated=False)), "saturated")


def test_the_text_holds_every_command_of_the_json(trial, ask):
    text = ask(trial(bytes_sent=900 * MIB), on="libvirt", text=True)
    steps = ask(trial(bytes_sent=900 * MIB), on="libvirt")["steps"]
    assert all(command in text for step in steps for command in step["commands"])
    assert text.endswith(steps[-1]["commands"][-1] + "\n")
