"""Measures the CPU time that a migration cost each of its hosts."""

from collections.abc import Sequence
from typing import NamedTuple

from secmig.hosts.cpu import KernelTimes, family_cpu_s, kernel_times
from secmig.hosts.host import Host
from secmig.hosts.process import Process
from secmig.hosts.route import Route, StreamPath
from secmig.hypervisors.contract import Move, Usage
from secmig.records.factors import Scalar


class _Totals(NamedTuple):
    """One host's cumulative CPU counters. None means unknown."""

    hypervisor: Usage
    tunnel_s: float | None
    throttled_s: float | None
    #: The kernel's CPU times, read only for an in-kernel tunnel.
    kernel: KernelTimes | None


class Costs:
    """Measures the CPU time that both hosts spend on a migration, starting at construction."""

    def __init__(
        self, route: Route, paths: Sequence[StreamPath], move: Move, guests: int = 1
    ) -> None:
        """`guests` is how many migrate at once. In-kernel tunnel time is split among them."""
        self._guests = guests
        self._hosts, self._paths, self._move = (route.source, route.destination), paths, move
        self._before = self._totals()

    def columns(self) -> dict[str, Scalar]:
        columns: dict[str, Scalar] = {}
        ends = zip(
            ("source", "destination"), self._hosts, self._before, self._totals(), strict=True
        )
        for end, host, before, after in ends:
            tunnel_s, own_share = _increase(before.tunnel_s, after.tunnel_s), 1.0
            if before.kernel and after.kernel:
                kernel_s, own_share = after.kernel.since(before.kernel)
                sharing = (
                    sum(peer.shares_kernel for peer in self._hosts) if host.shares_kernel else 1
                )
                # A time below the kernel's tick is unknown, and not zero.
                tunnel_s = round(kernel_s / sharing / self._guests, 3) or None
            was, now = before.hypervisor, after.hypervisor
            migration_s = _increase(was.other_cpu_s, now.other_cpu_s, own_share) or 0
            columns |= {
                f"{end}_cpu_s": None if tunnel_s is None else round(tunnel_s + migration_s, 3),
                f"{end}_tunnel_cpu_s": tunnel_s,
                f"{end}_migration_cpu_s": migration_s,
                f"{end}_vcpu_cpu_s": _increase(was.vcpu_s, now.vcpu_s, own_share),
                f"{end}_throttled_s": _increase(before.throttled_s, after.throttled_s),
                f"{end}_cores": host.cores,
            }
        return columns | {"destination_minor_faults": _increase(was.minor_faults, now.minor_faults)}

    def _totals(self) -> list[_Totals]:
        senders = [path.source_process for path in self._paths]
        receivers = [path.destination_process for path in self._paths]
        ends = zip(self._hosts, (senders, receivers), self._move.usage(), strict=True)
        return [self._totals_on(*end) for end in ends]

    def _totals_on(self, host: Host, tunnels: Sequence[Process | None], usage: Usage) -> _Totals:
        parts_s = [usage.tunnel_cpu_s, *(family_cpu_s(host, proc.pid) for proc in tunnels if proc)]
        tunnel_s = None if None in parts_s else sum(filter(None, parts_s), 0.0)
        kernel = kernel_times(host) if any(path.in_kernel for path in self._paths) else None
        return _Totals(usage, tunnel_s, host.throttled_s(), kernel)


def _increase(before: float | None, after: float | None, share: float = 1) -> float | None:
    return None if before is None or after is None else max(round((after - before) * share, 3), 0)
