"""Defines the interface that the planner and the runner use for each kind of study."""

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
    """A transfer that is too large to finish over its link within the timeout."""

    size_bytes: int
    link_mbit_s: float
    timeout_s: float

    @property
    def least_s(self) -> float:
        return self.size_bytes * 8e-6 / self.link_mbit_s


@dataclass(frozen=True)
class TrialNeeds:
    """The resources that one trial of a cell needs, for the checks before a run."""

    #: The guest's hypervisor, or None if secmig boots no guest.
    hypervisor: Hypervisor | None = None
    #: The guest memory and the disk space needed on each host.
    guest_bytes: int = 0
    disk_bytes: int = 0
    #: The size of the guest's local disk. It is written in full, so it must fit.
    local_disk_bytes: int = 0
    #: The images needed besides those of the hosts and the guest.
    images: tuple[Image, ...] = ()
    #: The programs that the hosts must have, named as in a host's provenance.
    host_programs: tuple[str, ...] = ()
    #: At least one of these hosts must allow packet capture.
    captures_on: tuple[str, ...] = ()
    #: The user's own commands that the trial runs.
    commands: tuple[tuple[str, ...], ...] = ()
    migrates: bool = False
    postcopy: bool = False
    #: Whether only the hypervisor caps the bandwidth, so that part of the stream is uncapped.
    loosely_capped: bool = False
    #: The data that cannot cross the link in time, if the trial is sure to time out.
    crossing: Crossing | None = None
    #: Whether the guest uses the source host's CPU model.
    own_cpu: bool = False
    #: The driver that controls QEMU in a trial without a guest.
    driver: Hypervisor | None = None


class Kind(ABC):
    @abstractmethod
    def factors(self, hosts: Mapping[str, Profile]) -> tuple[Factor, ...]: ...

    def with_defaults(self, cell: Cell, unset: Set[str], study: Study) -> Cell:
        """Returns the cell with defaults for its `unset` factors that depend on other factors."""
        return cell

    def of_cell(self, cell: Cell) -> "Kind":
        """Returns the kind whose methods handle this cell."""
        return self

    @abstractmethod
    def settle(self, cell: Cell, study: Study) -> Cell:
        """Validates a cell, or raises InputError, and sets its inapplicable factors to None."""

    def recorded(self, cell: Cell) -> Cell:
        """Returns the factor levels that a trial of this validated cell actually runs with."""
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
        """Runs one trial. The caller has already resolved `hypervisor = "auto"`."""

    def run_briefly(self, cell: Cell, rig: Rig) -> Findings:
        """Runs a shorter trial for the main metric, such as total time, skipping slow probes."""
        return self.run(cell, rig)
