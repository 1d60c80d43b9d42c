"""What the planner and the runner ask of a kind of study."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass

from secmig.hosts.images.cache import Image
from secmig.hosts.profiles import Profile
from secmig.hypervisors.contract import Hypervisor
from secmig.migration.outcome import Findings
from secmig.records.factors import Cell, Factor
from secmig.study.rig import Rig
from secmig.study.study import Study


@dataclass(frozen=True)
class Crossing:
    """Data that cannot cross its link within the timeout."""

    size_bytes: int
    link_mbit_s: float
    timeout_s: float

    @property
    def least_s(self) -> float:
        return self.size_bytes * 8e-6 / self.link_mbit_s


@dataclass(frozen=True)
class TrialNeeds:
    """What one trial of a cell takes, as the checks before a run ask it."""

    #: Null where secmig boots no guest.
    hypervisor: Hypervisor | None = None
    #: On each of its hosts.
    guest_bytes: int = 0
    disk_bytes: int = 0
    #: The guest's own disk, which is written all over, so it must fit.
    local_disk_bytes: int = 0
    #: Beside those of its hosts and its guest.
    images: tuple[Image, ...] = ()
    #: What its hosts must have installed, as a host's provenance names it.
    host_programs: tuple[str, ...] = ()
    #: A capture must work on one of these.
    captures_on: tuple[str, ...] = ()
    #: The user's own commands that it runs.
    commands: tuple[tuple[str, ...], ...] = ()
    #: The guest moves between its hosts.
    migrates: bool = False
    postcopy: bool = False
    #: secmig cannot shape the link, and some of the stream escapes the hypervisor's own cap.
    loosely_capped: bool = False
    #: Set where it is sure to time out.
    crossing: Crossing | None = None
    #: The guest takes its source's own CPU with it.
    own_cpu: bool = False
    #: What controls QEMU on its hosts, where that runs no guest.
    driver: Hypervisor | None = None


class Kind(ABC):
    @abstractmethod
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]: ...

    def with_defaults(self, cell: Cell, unset: Set[str], study: Study) -> Cell:
        """Gives the factors that the study leaves unset the levels that suit the others."""
        return cell

    def of_cell(self, cell: Cell) -> "Kind":
        """What answers for this cell in each method below."""
        return self

    @abstractmethod
    def settle(self, cell: Cell, study: Study) -> Cell:
        """Null what means nothing to the cell. Raises InputError if it can only be a mistake."""

    def recorded(self, cell: Cell) -> Cell:
        """The levels that a trial of this settled cell really has."""
        return cell

    @abstractmethod
    def refusal(self, cell: Cell, study: Study) -> str | None: ...

    @abstractmethod
    def host_names(self, cell: Cell) -> tuple[str, ...]: ...

    @abstractmethod
    def needs(self, cell: Cell, study: Study) -> TrialNeeds: ...

    @abstractmethod
    def estimate_s(self, cell: Cell, study: Study) -> float: ...

    @abstractmethod
    def run(self, cell: Cell, rig: Rig) -> Findings:
        """`hypervisor` is resolved by now."""

    def run_briefly(self, cell: Cell, rig: Rig) -> Findings:
        """Repeats a cell for its headline figure, without what only its other figures need."""
        return self.run(cell, rig)
