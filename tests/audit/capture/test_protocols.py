"""Recognizing a connection from recorded handshakes."""

import hashlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.audit.capture.program.protocols import identify, identify_midway
from secmig.tunnels.suites import SUITES

RECORDED = Path(__file__).parent / "recorded"
NEGOTIATED = {
    "tls13": ("TLS", True, "TLS 1.3", "aes256-gcm", "secp384r1"),
    "tls13-retry": ("TLS", True, "TLS 1.3", "chacha20-poly1305", "secp384r1"),
    "tls12-cbc": ("TLS", True, "TLS 1.2", "aes128-cbc", "secp256r1"),
    "tls12-null": ("TLS", False, "TLS 1.2", "null", "secp384r1"),
    "tls12-dhe": ("TLS", True, "TLS 1.2", "aes128-gcm", "dhe2048"),
    "tls12-rsa": ("TLS", True, "TLS 1.2", "aes256-gcm", "rsa"),
    "tls10": ("TLS", True, "TLS 1.0", "aes256-cbc", "secp384r1"),
    "ssh": ("SSH", True, "SSH 2.0", "aes256-gcm", "curve25519-sha256"),
    "ssh-3des": ("SSH", True, "SSH 2.0", "3des-cbc", "curve25519-sha256"),
    "nbd": ("NBD", False, None, None, None),
    "nbd-tls": ("NBD", True, "TLS 1.3", "chacha20-poly1305", "secp256r1"),
}
#: IANA's numbers for the suites with each cipher that an ECDSA certificate allows.
NUMBERS = {
    "aes128-gcm": (0x1301, 0xC02B),
    "aes256-gcm": (0x1302, 0xC02C),
    "chacha20-poly1305": (0x1303, 0xCCA9),
    "aes128-cbc": (0xC009, 0xC023),
    "aes256-cbc": (0xC00A, 0xC024),
    "3des-cbc": (0xC008,),
    "null": (0xC006,),
}


def recorded(name):
    return [(RECORDED / f"{name}.{end}").read_bytes() for end in ("client", "server")]


@pytest.mark.parametrize("name", NEGOTIATED)
def test_a_handshake_shows_what_was_negotiated(name):
    assert identify(*recorded(name))[:5] == NEGOTIATED[name]


@pytest.mark.parametrize("cipher", SUITES)
def test_ciphers_are_spelled_as_studies_spell_them(cipher):
    client, server = recorded("tls12-cbc")
    for number in NUMBERS[cipher]:
        hello = server.replace(b"\xc0\x09", number.to_bytes(2), 1)
        assert identify(client, hello).cipher == cipher


def test_the_recorded_retry_is_one():
    assert hashlib.sha256(b"HelloRetryRequest").digest() in recorded("tls13-retry")[1]


@pytest.mark.parametrize("bits", [1024, 2048])
def test_a_finite_field_exchange_is_named_by_its_size(bits):
    client, server = recorded("tls12-cbc")
    server = server.replace(b"\xc0\x09", b"\x00\x9e", 1)
    identity = identify(client, server.replace(b"\x03\x00\x17", (bits // 8).to_bytes(2) + b"\xff"))
    assert identity.key_exchange == f"dhe{bits}"


def test_a_suite_that_is_not_known_is_not_called_encrypted():
    client, server = recorded("tls12-cbc")
    identity = identify(client, server.replace(b"\xc0\x09", b"\xee\xee", 1))
    assert (identity.encrypted, identity.cipher) == (None, "TLS suite 0xeeee")


def test_ssh_names_its_mac_only_where_the_cipher_needs_one():
    assert identify(*recorded("ssh")).mac is None
    ends = recorded("ssh-3des")
    assert identify(*ends).mac == "umac-64-etm"
    md5 = identify(
        *(end.replace(b"umac-64-etm@openssh.com", b"hmac-md5,no-such-mac-96") for end in ends)
    )
    assert (md5.mac, md5.return_mac) == ("hmac-md5", "hmac-md5")


def test_ssh_without_a_cipher_is_not_encrypted():
    ends = [data.replace(b"3des-cbc", b"none,foo") for data in recorded("ssh-3des")]
    assert identify(*ends)[:4] == ("SSH", False, "SSH 2.0", "null")


@pytest.mark.parametrize("name", ["tls13", "tls13-retry", "ssh", "nbd-tls"])
def test_a_handshake_that_was_not_answered_is_not_called_encrypted(name):
    client, server = recorded(name)
    assert identify(client, server[:100]).encrypted is None


def test_nbd_that_goes_on_after_a_refused_starttls_is_not_encrypted():
    client, server = recorded("nbd")
    assert identify(client[:4] + recorded("nbd-tls")[0][4:20] + client[4:], server)[1] is False


@pytest.mark.parametrize(
    ("client", "server", "expected"),
    [
        (b"QEVM\0\0\0\x03", b"", ("QEMU", False)),
        (b"\x11\x22\x33\x44\0\0\0\x01", b"", ("multifd", False)),
        (b"", b"xl migration receiver ready, send binary domain data.\n", ("Xen", False)),
        (b"PUT /memory HTTP/1.1\r\n\r\n" + b"\xff" * 8 + b"XENF", b"", ("Xen", False)),
        (b"\0\0\0\x1c\x20\x00\x80\x86\0\0\0\x01", b"", ("libvirt", None)),
        (b"GET / HTTP/1.1\r\n", b"", ("TCP", None)),
    ],
)
def test_streams_without_encryption_are_named(client, server, expected):
    assert identify(client, server)[:2] == expected


def test_a_connection_joined_midway_is_never_called_encrypted():
    assert identify_midway(recorded("tls13")[1][140:], b"")[:2] == ("TLS", None)
    assert identify_midway(recorded("ssh")[1][900:], b"")[:2] == ("TCP", None)


@given(st.sampled_from(list(NEGOTIATED)), st.integers(0, 1500), st.binary(max_size=4), st.data())
def test_a_damaged_handshake_still_gets_an_answer(name, at, damage, data):
    client, server = (end[:at] + damage + end[at + len(damage) :] for end in recorded(name))
    identity = identify(client, server[: data.draw(st.integers(0, len(server)))])
    assert identity.protocol in (NEGOTIATED[name][0], "TCP")
    assert identity.cipher or not identity.encrypted
