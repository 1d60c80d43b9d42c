import pytest

from secmig.records.policy import MEANINGS, PREFERRED, Policy, Weakness, unfit


@pytest.mark.parametrize(
    ("cipher", "in_ssh", "default", "fips"),
    [
        ("aes128-gcm", False, None, None),
        ("aes128-ctr", True, None, None),
        ("aes256-cbc", False, None, None),
        ("aes256-cbc", True, "ssh-cbc", "ssh-cbc"),
        ("chacha20-poly1305", True, None, "not-fips"),
        ("3des-cbc", False, "small-block", "small-block"),
        ("arcfour256", True, "broken-cipher", "broken-cipher"),
        ("camellia128-gcm", False, "unlisted-cipher", "unlisted-cipher"),
        ("null", False, "no-cipher", "no-cipher"),
    ],
)
def test_each_policy_judges_a_cipher(cipher, in_ssh, default, fips):
    assert [policy.cipher_weakness(cipher, in_ssh) for policy in Policy] == [default, fips]


@pytest.mark.parametrize(
    ("exchange", "default", "fips"),
    [
        ("secp256r1", None, None),
        ("ecdh-sha2-nistp384", None, None),
        ("x25519", None, "not-fips"),
        ("sntrup761x25519-sha512", None, "not-fips"),
        ("rsa", "no-forward-secrecy", "no-forward-secrecy"),
        ("dhe1024", "short-key", "short-key"),
        ("diffie-hellman-group1-sha1", "short-key", "short-key"),
    ],
)
def test_each_policy_judges_a_key_exchange(exchange, default, fips):
    assert [policy.exchange_weakness(exchange) for policy in Policy] == [default, fips]


@pytest.mark.parametrize(
    ("mac", "default", "fips"),
    [
        ("hmac-sha2-256-etm", None, None),
        ("umac-128", None, "not-fips"),
        ("hmac-md5-96", "broken-mac", "broken-mac"),
    ],
)
def test_each_policy_judges_a_mac(mac, default, fips):
    assert [policy.mac_weakness(mac) for policy in Policy] == [default, fips]


def test_versions_before_tls_1_2_are_obsolete():
    versions = ("SSL 3.0", "TLS 1.1", "TLS 1.2", "SSH 2.0")
    assert [bool(Policy.DEFAULT.version_weakness(each)) for each in versions] == [1, 1, 0, 0]


def test_short_rsa_keys_and_small_blocks_are_unfit():
    cases = [("rsa", 1024), ("rsa", 2048), ("blowfish", 128), ("arc4", 128), ("twofish", 128)]
    assert [unfit(*case) for case in cases] == [True, False, True, True, False]


def test_the_default_policy_permits_every_preferred_cipher():
    assert [cipher for cipher in PREFERRED if Policy.DEFAULT.cipher_weakness(cipher)] == []


def test_every_weakness_has_a_meaning():
    assert set(MEANINGS) == set(Weakness)
