"""What every platform declares. Each is one package, and one line in `table.py`."""

from collections.abc import Callable
from dataclasses import dataclass

from secmig.platforms.logs import LogReader
from secmig.platforms.reading.host import HostReader
from secmig.platforms.reading.settings import HostSettings
from secmig.platforms.switchover import MigrationSettings, SwitchoverRules


@dataclass(frozen=True)
class Abilities:
    """What a platform has settings for."""

    #: The parts of tunnels' names before the colon. Only the first can copy a local disk.
    transports: tuple[str, ...]
    #: The tunnel to measure when the sources hold none that the platform can use.
    example_tunnel: str
    #: The time that it adds to each move, where nothing measured that: likely, least and most.
    usual_fixed_s: tuple[float, float, float]
    compressions: tuple[str, ...] = ()
    multifd: bool = True
    #: The first release with a setting for channels, where older ones are still in use.
    multifd_since: str | None = None
    least_limit_ms: int = 1
    default_limit_ms: int = 300
    #: How to turn post-copy on, as `switchover` takes it to be done. None if there is no way.
    postcopy: str | None = None


@dataclass(frozen=True)
class Platform:
    """Its package also holds `move.txt`, the template that prints `MigrationSettings`."""

    name: str
    abilities: Abilities
    #: Returns None if the host does not run this platform.
    read_settings: Callable[[HostReader], HostSettings | None]
    log_reader: Callable[[], LogReader]
    #: Returns the rules by which a migration ends, once `move.txt` has been followed.
    switchover: Callable[[MigrationSettings], SwitchoverRules] = SwitchoverRules.of_qemu
