"""A private libvirtd on a host that secmig made, for as long as a guest there needs it."""

import json
import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from secmig.hosts.host import Host
from secmig.hosts.route import Tcp
from secmig.hosts.shell import Command
from secmig.hosts.templates import render, script
from secmig.hypervisors.libvirt.bindings import bindings, qemu_bindings
from secmig.records.errors import SecmigError, UnsupportedError

_HERE = Path(__file__).parent
LINKS = PurePosixPath("/run/secmig")
#: Leads to the host's own folder.
FOLDER = LINKS / "host"
CERTIFICATES = LINKS / "certificates"
#: This machine's AppArmor profile for libvirtd, if it has one, also confines a lab host's, and
#: lets it run programs under /usr/bin and not under /usr/local/bin.
EMULATOR = PurePosixPath("/usr/bin/secmig-qemu")


@contextmanager
def explained(host: Host, action: str) -> Iterator[None]:
    libvirt = bindings()
    try:
        yield
    except libvirt.libvirtError as error:
        refusals = (
            libvirt.VIR_ERR_INVALID_ARG,
            libvirt.VIR_ERR_ARGUMENT_UNSUPPORTED,
            libvirt.VIR_ERR_OPERATION_UNSUPPORTED,
        )
        refused = error.get_error_code() in refusals or "migrate-set-capabilities" in str(error)
        kind = UnsupportedError if refused else SecmigError
        raise kind(f"libvirt on {host.name} could not {action}: {error}") from None


EVENTS = ("LIFECYCLE", "JOB_COMPLETED", "MIGRATION_ITERATION")
#: QEMU's own event for each new state of a migration, which libvirt passes on.
QEMU_MIGRATION = "MIGRATION"
#: These are keyed by domain name. Each is called with an event's kind, and its details.
Listeners = dict[str, Callable[..., None]]


@dataclass
class Libvirtd:
    connection: Any
    listeners: Listeners
    stack: ExitStack
    pid_file: PurePosixPath
    users: int = 0


@contextmanager
def daemon(host: Host, tunnel: Tcp | None = None) -> Iterator[Libvirtd]:
    """With `tunnel`, the daemon also takes other daemons' TLS connections there."""
    running = host.daemons.get("libvirtd")
    if not isinstance(running, Libvirtd):
        listeners: Listeners = {}
        with ExitStack() as stack:
            connection, pid_file = stack.enter_context(_started(host, tunnel, listeners))
            running = Libvirtd(connection, listeners, stack.pop_all(), pid_file)
            host.daemons["libvirtd"] = running
    running.users += 1
    try:
        yield running
    finally:
        running.users -= 1
        if not running.users:
            del host.daemons["libvirtd"]
            running.stack.close()


@contextmanager
def _started(
    host: Host, tunnel: Tcp | None, listeners: Listeners
) -> Iterator[tuple[Any, PurePosixPath]]:
    libvirt = bindings()
    environment = shlex.join(f"{name}={value}" for name, value in host.environment.items())
    host.run(script(_HERE / "prepare.sh", LINKS, host.folder, EMULATOR, environment))
    host.write(
        PurePosixPath("/etc/libvirt/qemu.conf"),
        render(_HERE / "qemu.conf", certificates=CERTIFICATES),
    )
    with host.workspace() as folder:
        values = {"uuid": uuid.uuid4(), "folder": folder, "certificates": CERTIFICATES}
        host.write(
            folder / "libvirtd.conf", render(_HERE / "libvirtd.conf", tunnel=tunnel, **values)
        )
        command: Command = [
            "libvirtd",
            "--config",
            folder / "libvirtd.conf",
            "--pid-file",
            folder / "pid",
        ]
        with (
            host.listening([*command, "--listen"] if tunnel else command, folder / "libvirt-sock"),
            host.reach(folder / "libvirt-sock") as socket,
        ):
            with explained(host, "be reached"):
                connection = libvirt.open(f"qemu+unix:///system?socket={quote(str(socket))}")
                # With these, a call to a daemon that has hung ends in an error.
                connection.setKeepAlive(5 * host.time_scale, 5)
                tickets = [_forward(connection, listeners, kind) for kind in EVENTS]
                qemu_ticket = _forward_from_qemu(connection, listeners)
            try:
                yield connection, folder / "pid"
            finally:
                with suppress(libvirt.libvirtError):
                    qemu_bindings().qemuMonitorEventDeregister(connection, qemu_ticket)
                    for ticket in tickets:
                        connection.domainEventDeregisterAny(ticket)
                connection.close()


def _forward(connection: Any, listeners: Listeners, kind: str) -> int:
    """libvirt takes one callback of a kind on a connection, and several guests may share that."""

    def deliver(_: Any, domain: Any, *details: Any) -> None:
        if listener := listeners.get(domain.name()):
            listener(kind, *details[:-1])

    number = getattr(bindings(), f"VIR_DOMAIN_EVENT_ID_{kind}")
    return int(connection.domainEventRegisterAny(None, number, deliver, None))


def _forward_from_qemu(connection: Any, listeners: Listeners) -> int:
    def deliver(_: Any, domain: Any, kind: str, *details: Any) -> None:
        _seconds, _microseconds, data, _opaque = details
        if listener := listeners.get(domain.name()):
            listener(kind, json.loads(data)["status"])

    register = qemu_bindings().qemuMonitorEventRegister
    return int(register(connection, None, QEMU_MIGRATION, deliver, None))
