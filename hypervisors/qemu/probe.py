"""Ask a host's QEMU what it can do, as the user that will run it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.qemu import command as qemu_command
from secmig.hypervisors.console import connect
from secmig.hypervisors.contract import CpuOffer
from secmig.hypervisors.qemu.memory_move import set_capabilities
from secmig.hypervisors.qemu.monitor import Monitor, RefusedError
from secmig.hypervisors.qemu.process import option_text, start
from secmig.records.errors import MachineError

_IDLE = ("-nodefaults", "-display", "none", "-machine", "none", "-incoming", "defer")


def require_monitor(host: Host) -> None:
    """A refused forward only closes its connection, which later would look like a QEMU dying."""
    with host.workspace() as folder:
        path = folder / "monitor"
        control = ["-qmp", f"unix:{option_text(path)},server=on,wait=off"]
        command = [*qemu_command(host), *_IDLE, *control]
        with host.listening(command, path), connect(host, path) as connection, suppress(OSError):
            connection.settimeout(START_TIMEOUT_S)
            if connection.recv(1):
                return
    raise MachineError(
        f"sshd on {host.name} does not forward Unix sockets, through which secmig controls QEMU: "
        "look for AllowStreamLocalForwarding, AllowTcpForwarding or DisableForwarding in its "
        "configuration, and for `restrict` on your key"
    )


def postcopy_problem(host: Host) -> str | None:
    """A QEMU that awaits a migration opens userfaultfd when it is told to allow post-copy."""
    with _idle(host) as monitor:
        try:
            set_capabilities(monitor, {"postcopy-ram": True})
        except RefusedError as error:
            return str(error)
    return None


@cache
def cpu_offer(host: Host, accelerator: str) -> CpuOffer:
    with _idle(host, "-accel", accelerator) as monitor:

        def features(name: str) -> frozenset[str]:
            # A static expansion lists the CPUID features, and none of QEMU's own switches.
            asked: dict[str, object] = {"type": "static", "model": {"name": name}}
            listed = monitor.execute("query-cpu-model-expansion", asked)["model"]["props"]
            return frozenset(key for key, value in listed.items() if value is True)

        usable = [
            model["name"]
            for model in monitor.execute("query-cpu-definitions")
            if not (
                model["unavailable-features"] or model.get("deprecated") or model.get("alias-of")
            )
            and model["migration-safe"]
        ]
        models = {name: features(name) for name in usable}
        sizes = {name: len(found) for name, found in models.items() if "lm" in found}
        return CpuOffer(features("max"), sizes)


@contextmanager
def _idle(host: Host, *options: str) -> Iterator[Monitor]:
    """A QEMU with no machine."""
    command = [*qemu_command(host), *_IDLE, *options]
    with host.workspace() as folder, start(host, command, folder) as qemu:
        yield qemu.monitor
