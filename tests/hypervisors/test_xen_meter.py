"""The Xen stream meter as a process, between real sockets."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from secmig.hosts.images.programs import Program, install
from secmig.hypervisors.xen import meter
from secmig.hypervisors.xen.meter.pace import BURST_S, Pace
from support.xen_streams import DATA, PAGES, SAMPLE, page_record, stream

BANNER = b"xl migration receiver ready, send binary domain data.\n"
DEADLINE_S = 30


def test_the_pace_holds_a_stream_to_its_rate_and_saves_up_no_idle_time():
    pace = Pace(mbit_s=8)
    for began_s in (0.0, 100.0):
        now_s = began_s
        for _ in range(200):
            now_s += pace.delay_s(10_000, now_s)
        assert now_s - began_s == pytest.approx(2 - BURST_S)


class Bench:
    """A meter, installed as it is in dom0, and the two sockets that it stands between."""

    def __init__(self, folder, stack):
        install(Program("secmig_meter", Path(meter.__file__).parent), folder)
        self.folder, self.stack = folder, stack
        self.path = folder / "in"

    def start(self, target, *options):
        self.process = subprocess.Popen(
            # -S leaves only the standard library.
            [sys.executable, "-S", "-m", "secmig_meter", self.path, target, *options],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.stack.enter_context(self.process)
        self.stack.callback(self.process.kill)

    def open(self, family=socket.AF_UNIX):
        made = self.stack.enter_context(socket.socket(family))
        made.settimeout(DEADLINE_S)
        return made

    def dial(self):
        sender = self.open()
        deadline = time.monotonic() + DEADLINE_S
        while sender.connect_ex(str(self.path)):
            assert time.monotonic() < deadline, "the meter never listened"
            time.sleep(0.01)
        return sender

    def connect(self, *options, family=socket.AF_UNIX):
        listener = self.open(family)
        if family == socket.AF_UNIX:
            listener.bind(str(self.folder / "out"))
            target = f"unix:{self.folder / 'out'}"
        else:
            listener.bind(("127.0.0.1", 0))
            target = f"tcp:127.0.0.1:{listener.getsockname()[1]}"
        listener.listen()
        self.start(target, *options)
        sender = self.dial()
        receiver = self.stack.enter_context(listener.accept()[0])
        receiver.settimeout(DEADLINE_S)
        return sender, receiver

    def events(self, status):
        output, _ = self.process.communicate(timeout=DEADLINE_S)
        assert self.process.returncode == status, output
        return [json.loads(line) for line in output.splitlines()]

    def reason(self):
        last = self.events(status=1)[-1]
        assert last["event"] == "error"
        return last["reason"]


@pytest.fixture
def bench(tmp_path_factory):
    # A short folder name, because a Unix socket's path is limited to 107 bytes.
    with ExitStack() as stack:
        yield Bench(tmp_path_factory.mktemp("m"), stack)


def read_all(connection):
    with connection.makefile("rb") as file:
        return file.read()


def pass_through(data, sender, receiver):
    with ThreadPoolExecutor() as pool:
        received = pool.submit(read_all, receiver)
        sender.sendall(data)
        sender.shutdown(socket.SHUT_WR)
        return received.result()


@pytest.mark.parametrize("family", [socket.AF_UNIX, socket.AF_INET])
def test_both_directions_pass_unchanged_and_close_apart(bench, family):
    memory = [(number, number.to_bytes(4) * 1024) for number in range(1024)]
    data = stream(page_record(memory) + page_record(memory[5:8]))
    sender, receiver = bench.connect(family=family)

    receiver.sendall(BANNER)
    assert sender.recv(len(BANNER)) == BANNER
    assert pass_through(data, sender, receiver) == data
    receiver.sendall(b"said after the sender closed")
    receiver.close()
    assert read_all(sender) == b"said after the sender closed"

    events = bench.events(status=0)
    rounds = [(event["round"], event["pages"]) for event in events if event["event"] == "round"]
    assert rounds == [(1, 0), (2, 1024)]
    assert events[-1] == {
        "event": "end",
        "round": 2,
        "bytes": len(data),
        "pages": 1027,
        "first_round_pages": 1024,
        "zero_pages": 1,
        "pages_dirtied": 3,
    }
    assert not bench.path.exists()


def test_a_round_is_printed_while_the_stream_is_still_open(bench):
    sender, _ = bench.connect("--idle-s", str(DEADLINE_S))
    sender.sendall(SAMPLE[: PAGES + 100])
    assert json.loads(bench.process.stdout.readline())["event"] == "round"
    assert bench.process.poll() is None


def test_a_capped_stream_arrives_whole_with_progress_on_the_way(bench):
    data = stream(page_record([(number, DATA) for number in range(16)]))
    sender, receiver = bench.connect("--mbit", "1")
    assert pass_through(data, sender, receiver) == data
    receiver.close()
    events = bench.events(status=0)
    assert any(event["event"] == "progress" and event["bytes"] < len(data) for event in events)
    assert [event["bytes"] for event in events] == sorted(event["bytes"] for event in events)


def test_a_malformed_stream_ends_the_relay_though_both_ends_stay_open(bench):
    sender, receiver = bench.connect()
    sender.sendall(b"SSH-2.0-not-a-migration-stream-at-all\r\n")
    assert "malformed stream at byte 0" in bench.reason()
    assert read_all(receiver) == b""


def test_a_sender_that_leaves_early_is_reported_as_truncation(bench):
    sender, _ = bench.connect()
    sender.sendall(SAMPLE[: PAGES + 100])
    sender.close()
    assert bench.reason() == f"truncated stream at byte {PAGES + 100}, in page data"


def test_a_target_that_leaves_early_is_named(bench):
    sender, receiver = bench.connect()
    receiver.close()
    with suppress(BrokenPipeError):
        sender.sendall(SAMPLE)
    assert "the target stopped reading" in bench.reason()


def test_a_silent_sender_is_given_up_on(bench):
    bench.connect("--idle-s", "1")
    assert "the sender stopped writing at byte 0: timed out" in bench.reason()


def test_a_meter_that_nothing_connects_to_gives_up(bench):
    bench.start(f"unix:{bench.folder}/out", "--idle-s", "0.05")
    assert "nothing connected" in bench.reason()
    assert not bench.path.exists()


def test_a_missing_target_is_named(bench):
    bench.start(f"unix:{bench.folder}/absent")
    bench.dial()
    assert f"cannot connect to {bench.folder}/absent" in bench.reason()


def test_a_file_at_the_listening_path_is_left_alone(bench):
    bench.path.write_text("mine")
    bench.start(f"unix:{bench.folder}/out")
    assert "cannot listen" in bench.reason()
    assert bench.path.read_text() == "mine"


@pytest.mark.parametrize(
    "arguments, complaint",
    [(["tcp:127.0.0.1"], "neither unix:PATH nor"), (["unix:out", "--mbit", "0"], "not above 0")],
)
def test_bad_arguments_are_refused(bench, arguments, complaint):
    bench.start(*arguments)
    assert complaint in bench.process.communicate(timeout=DEADLINE_S)[0]
    assert bench.process.returncode == 2
