"""A host behind the OpenSSH client, so the user's configuration, agent and jump hosts apply."""

import hashlib
import logging
import re
import secrets
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from subprocess import PIPE, Popen

from secmig.hosts.host import START_TIMEOUT_S, Host
from secmig.hosts.images.cache import CHECKSUMS, Image
from secmig.hosts.process import Process, run_here
from secmig.hosts.profiles import SshProfile
from secmig.hosts.shell import Command
from secmig.hosts.templates import SCRIPTS, script
from secmig.records.errors import CommandError, MachineError, SecmigError

log = logging.getLogger(__name__)

#: A host that hears nothing from the controller for this long ends all that secmig started.
LEASE_S = 30

_SETTINGS = [
    "BatchMode=yes",
    "ControlPersist=no",
    "ForwardAgent=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
]
# An ordinary user's PATH often lacks the folders that hold sshd and xl.
ADD_SBIN = "PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin"


class SshHost(Host):
    type = "ssh"
    owned = False
    # Each takes two of the ten sessions that sshd allows a connection.
    standing_guests = 3

    def __init__(
        self, name: str, programs: Image | None, profile: SshProfile, settings: Sequence[str] = ()
    ) -> None:
        super().__init__(name, programs)
        self._profile = profile
        self._settings = settings
        self._staged: dict[str, PurePosixPath] = {}
        self.bridge = profile.bridge
        self.ports = profile.ports
        if profile.qemu:
            self.qemu_paths = (profile.qemu,)

    @contextmanager
    def connected(self, scratch: Path) -> Iterator[None]:
        """One connection carries every command, and the host's folder lasts as long as it does."""
        self._scratch = scratch
        self._control = scratch / f"ssh-{secrets.token_hex(3)}"
        lease_s = LEASE_S * self.time_scale
        keeper = script(SCRIPTS / "keeper.sh", lease_s)
        alive = [f"ServerAliveInterval={lease_s // 3}", "ServerAliveCountMax=3"]
        master = self._ssh("ControlMaster=yes", *alive)
        done = threading.Event()

        def renew_lease() -> None:
            while not done.wait(LEASE_S / 6):
                self._master.tell("renew")

        with Process(self.name, keeper, [*master, _remote(keeper)]) as self._master:
            try:
                found = self._master.expect("secmig-folder (.*)", START_TIMEOUT_S * self.time_scale)
            except CommandError as error:
                raise MachineError(
                    f"cannot log in to {self.name}: {error.output or 'no answer'}. "
                    f"`ssh {self._profile.target} true` must work without a prompt, for the user "
                    "that runs secmig: under sudo that is root, and SSH hosts need no sudo"
                ) from None
            threading.Thread(target=renew_lease, daemon=True).start()
            try:
                self.folder = self.store = PurePosixPath(found[1])
                self.address = (
                    self._profile.address or self.run(["printenv", "SSH_CONNECTION"]).split()[2]
                )
                yield
                self._master.tell("end")
            finally:
                done.set()

    @property
    def alive(self) -> bool:
        return self._master.running

    def wrap(self, command: Command) -> Command:
        if not self.alive:
            raise SecmigError(f"the connection to {self.name} is lost: {self._master.output}")
        # Past the server's MaxSessions, ssh would log in again, outside the keeper's lease.
        alone = ("ControlMaster=no", "ProxyCommand=false", "LogLevel=ERROR")
        return [*self._ssh(*alone), _remote(command)]

    def stage(self, image: Image) -> PurePosixPath:
        if image.digest not in self._staged:
            folder = image.ensure()
            checksum = hashlib.sha256((folder / CHECKSUMS).read_bytes()).hexdigest()[:16]
            home = PurePosixPath(self.run(["printenv", "HOME"]))
            target = home / ".cache" / "secmig" / f"{image.name}-{checksum}"
            if not self.run(["sh", "-c", 'ls -d "$0" 2>/dev/null; true', target]):
                log.info("Copying the %s image to %s", image.name, self.name)
                with Popen(["tar", "-cS", "-f", "-", "-C", folder, "."], stdout=PIPE) as tar:
                    assert tar.stdout
                    self.feed(script(SCRIPTS / "receive-image.sh", target), tar.stdout)
            self._staged[image.digest] = target
        return self._staged[image.digest]

    @contextmanager
    def reach(self, socket: PurePosixPath) -> Iterator[Path]:
        local = self._scratch / f"forward-{secrets.token_hex(4)}"
        # No configuration is read here, or the user's own forwards would be requested too.
        control = ["ssh", "-F", "none", "-S", str(self._control), "-L", f"{local}:{socket}"]
        run_here([*control, "-O", "forward", "host"])
        try:
            yield local
        finally:
            with suppress(CommandError):
                run_here([*control, "-O", "cancel", "host"])
            local.unlink(missing_ok=True)

    def _ssh(self, *settings: str) -> Command:
        login = ssh_command(self._profile.target, self._profile.config, *settings, *self._settings)
        return [login[0], "-S", self._control, *login[1:]]


def ssh_command(destination: str, config: Path | None, *settings: str) -> list[str]:
    """Builds the command that logs in, with no prompt and none of the user's forwards."""
    options = [f"-o{setting}" for setting in (*settings, *_SETTINGS)]
    return ["ssh", "-Tx", *(["-F", str(config)] if config else []), *options, "--", destination]


def host_key(profile: SshProfile) -> str | None:
    """Logs in, and gives the type and fingerprint of the key that the host showed."""
    login = ssh_command(profile.target, profile.config, "ControlPath=none", "LogLevel=DEBUG1")
    said = run_here([*login, "true"])
    # A jump host's key comes before the host's own.
    keys = re.findall(r"Server host (?:key|certificate): (\S+ [^\s,]+)", said)
    return keys[-1] if keys else None


def _remote(command: Command) -> str:
    return "exec " + shlex.join(map(str, ["sh", "-c", f'{ADD_SBIN}; exec "$@"', "sh", *command]))
