"""What the running server refuses, and what a client refuses from it."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secmig.workloads.rpc.guest import messages
from secmig.workloads.rpc.guest.client import Client, RequestRefused
from secmig.workloads.rpc.guest.phase import standing_key
from secmig.workloads.rpc.guest.request import RequestPhase
from secmig.workloads.rpc.guest.setup import SetupPhase
from secmig.workloads.rpc.guest.suites import AesSuite, RsaSuite
from secmig.workloads.rpc.guest.trial import serving
from secmig.workloads.rpc.guest.wire import Rejected, pack, unpack

NAME = b"client-0"


@pytest.fixture(scope="module")
def keys():
    return standing_key(1024), standing_key(1024)


@pytest.fixture(scope="module")
def setup():
    return SetupPhase(clients=2, key_bits=1024)


@pytest.fixture
def client(setup):
    with serving(setup) as address, closing(Client(address, NAME)) as client:
        yield client


def login(setup, client, key, name=NAME, password=None):
    return setup.login(key, name, password or setup.passwords[name], client.contexts()[0], {})


def test_each_login_gets_a_fresh_key_that_never_crosses_in_the_clear(setup, client, keys):
    sessions = []
    for _ in range(2):
        request, answering = login(setup, client, keys[0]), client.contexts()[1]
        reply = client.call(request)
        sessions.append(setup.session(keys[0], reply, answering))
        assert setup.passwords[NAME] not in request and sessions[-1][0] not in reply
    assert sessions[0] != sessions[1]


def test_a_wrong_password_is_refused(setup, client, keys):
    with pytest.raises(RequestRefused, match="wrong name or password"):
        client.call(login(setup, client, keys[0], password=setup.passwords[b"client-1"]))


def test_another_clients_credentials_are_refused(setup, client, keys):
    with pytest.raises(RequestRefused, match="wrong name or password"):
        client.call(login(setup, client, keys[0], name=b"client-1"))


def test_a_tampered_login_is_refused(setup, client, keys):
    public, ciphertext, signature = unpack(login(setup, client, keys[0]), 3)
    with pytest.raises(RequestRefused, match="wrong signature"):
        client.call(pack(public, ciphertext[:-1] + bytes([ciphertext[-1] ^ 1]), signature))


def test_a_login_signed_with_another_key_is_refused(setup, client, keys):
    public, ciphertext, _ = unpack(login(setup, client, keys[0]), 3)
    signature = RsaSuite(keys[1], keys[0]).sign(ciphertext, client.contexts()[0] + public)
    with pytest.raises(RequestRefused, match="wrong signature"):
        client.call(pack(public, ciphertext, signature))


def test_overheard_credentials_cannot_be_sent_under_another_key(setup, client, keys):
    _, ciphertext, _ = unpack(login(setup, client, keys[0]), 3)
    public = keys[1].public_key().export_key("DER")
    signature = RsaSuite(keys[1], keys[0]).sign(ciphertext, client.contexts()[0] + public)
    with pytest.raises(RequestRefused, match="does not decrypt"):
        client.call(pack(public, ciphertext, signature))


def test_a_login_cannot_be_replayed(setup, client, keys):
    request = login(setup, client, keys[0])
    client.call(request)
    with pytest.raises(RequestRefused, match="wrong signature"):
        client.call(request)


@pytest.mark.parametrize(
    "request_, complaint",
    [(b"\xff\xffshort", "malformed message"), (pack(b"no key", b"", b""), "malformed public key")],
)
def test_a_malformed_login_is_refused(client, request_, complaint):
    with pytest.raises(RequestRefused, match=complaint):
        client.call(request_)


def test_a_key_of_another_size_is_refused(setup, client):
    with pytest.raises(RequestRefused, match="wrong size"):
        client.call(login(setup, client, standing_key(1032)))


def test_a_client_rejects_a_session_from_anyone_but_the_server(setup, keys):
    reply = RsaSuite(keys[1], keys[0].public_key()).seal(pack(bytes(16), bytes(16)), b"context")
    with pytest.raises(Rejected, match="wrong signature"):
        setup.session(keys[0], reply, b"context")


@pytest.mark.parametrize(
    "key_bits, complaint", [(None, "wrong authentication tag"), (1024, "wrong signature")]
)
def test_forged_requests_are_refused_by_the_cryptography_and_the_server_serves_on(
    key_bits, complaint
):
    phase = RequestPhase(clients=1, requests=2, key_bits=key_bits)
    with serving(phase) as address:
        for forge in phase.forgeries().values():
            with (
                closing(Client(address, NAME)) as client,
                pytest.raises(RequestRefused, match=complaint),
            ):
                client.call(forge(client.contexts()))
        with closing(Client(address, NAME)) as client:
            phase.converse(client)
            assert len(client.round_trips()) == 2


@pytest.mark.parametrize("algorithm", ["aes", "rsa"])
@given(plain=st.binary(max_size=130), bit=st.integers(0, 1 << 16))
def test_a_message_opens_as_it_was_sealed_and_not_with_any_bit_flipped(keys, algorithm, plain, bit):
    if algorithm == "aes":
        sender = receiver = AesSuite(bytes(range(16)))
    else:
        sender, receiver = RsaSuite(keys[0], keys[1]), RsaSuite(keys[1], keys[0])
    sealed = bytearray(sender.seal(plain, b"context"))
    assert receiver.open(bytes(sealed), b"context") == plain
    sealed[bit // 8 % len(sealed)] ^= 1 << bit % 8
    with pytest.raises(Rejected):
        receiver.open(bytes(sealed), b"context")


def test_a_reply_to_another_request_is_rejected():
    request = messages.new_request()
    messages.check(request, messages.answer(request))
    with pytest.raises(Rejected, match="some other request"):
        messages.check(request, messages.answer(messages.new_request()))


@pytest.mark.parametrize(
    "damage, complaint",
    [
        (lambda request: request[1:], "does not begin with POST"),
        (lambda request: request[:-1], "stated length"),
        (lambda request: request.replace(b"Host:", b"A: b\r\n" * 200 + b"Host:"), "headers"),
    ],
)
def test_a_malformed_http_request_is_rejected(damage, complaint):
    with pytest.raises(Rejected, match=complaint):
        messages.answer(damage(messages.new_request()))
