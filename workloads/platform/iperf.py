"""The network: one iperf3 TCP stream from peer to peer, with the site as their router."""

import json
from dataclasses import dataclass

from secmig.hosts.shell import Command
from secmig.records.errors import CommandError, SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.platform.routing import RoutedPath, routed

COLUMNS = ("iperf_sent_mbit_s", "iperf_received_mbit_s")
PORT = 5201
#: iperf3's own default, so that a run by hand compares.
DURATION_S = 10


@dataclass(frozen=True)
class IperfTransfer:
    sent_mbit_s: float
    received_mbit_s: float
    received_bytes: int


@dataclass(frozen=True)
class IperfTraffic:
    """Bytes on the site's interface."""

    incoming: int
    outgoing: int


def measure(site: Site, timeout_s: float) -> dict[str, float]:
    with routed(site) as path, path.receiver.listening(_server(path), PORT):
        before = traffic(site)
        try:
            output = path.sender.run(_client(path), timeout_s)
        except CommandError as error:
            # Its report names the cause, where the last lines of that are only braces.
            if '"error"' not in (output := error.output):
                raise
        transfer = read_transfer(output, path.sender.address)
        after = traffic(site)
    carried = min(after.incoming - before.incoming, after.outgoing - before.outgoing)
    if not 0 < transfer.received_bytes <= carried:
        raise SecmigError(
            f"iperf3 delivered {transfer.received_bytes} bytes and {site.shell.name} carried "
            f"{carried}, so this is no measure of it as a router"
        )
    return dict(zip(COLUMNS, (transfer.sent_mbit_s, transfer.received_mbit_s), strict=True))


def traffic(site: Site) -> IperfTraffic:
    links = site.shell.run(["ip", "-json", "-statistics", "link", "show", "dev", site.interface])
    counters = json.loads(links)[0]["stats64"]
    return IperfTraffic(counters["rx"]["bytes"], counters["tx"]["bytes"])


def read_transfer(output: str, where: str) -> IperfTransfer:
    try:
        # Warnings can stand on either side of the report.
        report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
        # With --json, iperf3 can fail and still exit with 0.
        if "error" in report:
            raise CommandError(where, "iperf3", "failed", report["error"])
        sent, received = report["end"]["sum_sent"], report["end"]["sum_received"]
        return IperfTransfer(
            sent["bits_per_second"] / 1e6, received["bits_per_second"] / 1e6, received["bytes"]
        )
    except (ValueError, KeyError):
        raise CommandError(where, "iperf3", "printed no result", output) from None


def _server(path: RoutedPath) -> Command:
    return ["iperf3", "--server", "--bind", path.receiver_address, "--port", PORT, "--interval", 0]


def _client(path: RoutedPath) -> Command:
    return [
        *("iperf3", "--client", path.receiver_address, "--port", PORT),
        *("--bind", path.sender_address, "--connect-timeout", 20_000),
        *("--time", DURATION_S, "--interval", 0, "--json"),
    ]
