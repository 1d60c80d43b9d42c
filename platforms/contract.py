"""What every platform declares. A new platform is one package, and one line in `table.py`."""

from dataclasses import dataclass
from typing import Protocol

from secmig.platforms.reading.settings import SettingsReader


@dataclass(frozen=True)
class Abilities:
    """What a platform has settings for."""

    #: The parts of tunnels' names before the colon.
    transports: tuple[str, ...]
    #: The tunnel to measure when the sources hold none that the platform can use.
    example_tunnel: str
    compressions: tuple[str, ...] = ()
    multifd: bool = True


class Platform(SettingsReader, Protocol):
    name: str
    abilities: Abilities
