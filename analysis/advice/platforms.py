"""What each platform can be set to do, and its settings."""

from dataclasses import dataclass

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from secmig.analysis import rekey
from secmig.analysis.advice import precopy, safety
from secmig.analysis.advice.configuration import Configuration
from secmig.analysis.advice.fit import Fit
from secmig.analysis.advice.vm import Vm
from secmig.platforms.steps import PrintedSteps, numbered
from secmig.records.errors import InputError, located
from secmig.records.factors import choice, squash


@dataclass(frozen=True)
class Wanted:
    """What the settings are to bring about."""

    way: Configuration
    #: The one that was asked for or, for `default`, seen.
    cipher: str | None
    downtime_ms: int
    #: Include what the platform has for a guest that does not converge.
    rescue: bool = False
    #: The channels that were measured, which `way` may exceed.
    measured_channels: int = 1
    #: It was measured with xbzrle, which `way` gives up for its channels.
    drops_xbzrle: bool = False
    local_disks: bool = False
    #: How many VMs to move at once; null where one VM was asked about.
    concurrent: int | None = None


@dataclass(frozen=True)
class Platform:
    name: str
    transports: tuple[str, ...]
    #: A tunnel to measure when a run has none that it can use.
    example: str
    compressions: tuple[str, ...] = ()
    multifd: bool = True
    #: The first release with a setting for channels, where older ones are still in use.
    multifd_since: str | None = None
    #: It has settings for auto-converge and post-copy.
    rescues: bool = True
    least_downtime_ms: int = 1
    #: How it migrates, where that is not as QEMU does by default.
    model: precopy.Model | None = None
    #: What the operator should know about that.
    remark: str | None = None

    def lack(self, fit: Fit, cipher: str | None = None) -> str | None:
        configuration = fit.configuration
        if configuration.is_command:
            return None
        if fit.fixed_rounds:
            return f"the {self.name} settings are for QEMU, and this ran with no downtime limit"
        if configuration.transport not in self.transports:
            return f"{self.name} has no setting for this transport"
        if (cipher or configuration.cipher) in safety.CBC:
            return "setting it would turn on CBC, a legacy mode, on every host"
        if configuration.compression not in ("none", *self.compressions):
            return f"{self.name} has no setting for {configuration.compression}"
        if configuration.on_channels(configuration.channels) != configuration:
            return "QEMU does not apply xbzrle on parallel channels"
        if configuration.multifd and not self.multifd:
            return f"{self.name} has no setting for parallel channels"
        return None

    def check(self, vm: Vm) -> None:
        if vm.downtime_limit_ms < self.least_downtime_ms:
            raise InputError(f"{self.name} takes no --downtime below {self.least_downtime_ms}ms")

    def settings(self, wanted: Wanted) -> PrintedSteps:
        templates = Environment(
            loader=ChoiceLoader(
                [PackageLoader("secmig.analysis.advice"), PackageLoader("secmig.platforms", "")]
            ),
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        return numbered(
            templates.get_template(f"{self.name}.txt").render(vars(wanted), rekey_size=rekey.SIZE)
        )


PLATFORMS = {
    each.name: each
    for each in (
        Platform("libvirt", ("tls", "libvirt"), "tls:aes256-gcm", ("zstd", "xbzrle")),
        Platform("nova", ("tls",), "tls:aes256-gcm", multifd_since="2026.1", least_downtime_ms=100),
        Platform(
            "proxmox",
            ("ssh",),
            "ssh:aes128-gcm",
            ("xbzrle",),
            multifd=False,
            rescues=False,
            model=precopy.as_proxmox,
            remark=(
                "Proxmox always turns on auto-converge, and doubles the downtime limit while a "
                "migration makes no progress. The prediction includes both. It also turns on "
                "xbzrle, whose gain depends on the data and counts only where it was measured."
            ),
        ),
    )
}


def platform(typed: str) -> Platform:
    if squash(typed) == "kubevirt":
        raise InputError(
            "KubeVirt encrypts migrations in a proxy of its own, so only a study of your own "
            f"command can measure it, and that needs no --for. --for takes {', '.join(PLATFORMS)}"
        )
    with located("--for"):
        return PLATFORMS[choice(*PLATFORMS)(typed)]
