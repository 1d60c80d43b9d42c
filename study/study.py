"""A study, as read from its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from secmig.hosts.profiles import Profile
from secmig.records.factors import Scalar
from secmig.records.run_folder import Gate, Goal
from secmig.study.parts import Parts

#: The levels of each factor, keyed by the factor's column name in an export.
Levels = Mapping[str, tuple[Scalar, ...]]
#: A study with a budget and no precision aims for this.
USUAL_PRECISION_PCT = 5


@dataclass(frozen=True)
class StudySettings:
    """The keys at the top of a study file."""

    kind: str = "migration"
    description: str = ""
    repeats: int = 3
    #: With a precision or a budget, `repeats` is the minimum for each cell.
    precision_pct: float | None = None
    budget_s: float | None = None
    seed: int = 1
    #: The trial's timeout, or None for the kind's default.
    timeout_s: float | None = None
    patience_s: float = 10
    window_before_s: float = 1.5
    window_after_s: float = 1.5
    audit: bool = True
    #: How long an SSH host that has dropped off may take to come back.
    host_wait_s: float = 120
    #: For guests on a bridge of the user's: their address there, and the host that watches them.
    guest_address: str | None = None
    client: str | None = None


@dataclass(frozen=True)
class Study:
    name: str
    text: str
    #: The folder at which the study's relative paths start.
    folder: Path
    settings: StudySettings
    hosts: Mapping[str, Profile]
    #: The matrix, then each `[[include]]` laid over it. Each has every factor.
    matrices: tuple[Levels, ...]
    #: For each matrix, the columns left to their defaults, which can depend on a cell's hosts.
    unset: tuple[frozenset[str], ...]
    excludes: tuple[Levels, ...]
    #: The user's own commands for moving their VM, by name.
    commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    parts: Parts = field(default_factory=Parts)
    gate: Gate | None = None

    @property
    def goal(self) -> Goal | None:
        """Returns the stopping rule (precision, budget, gate), or None for fixed `repeats`."""
        precision_pct, budget_s = self.settings.precision_pct, self.settings.budget_s
        if not (precision_pct or budget_s or self.gate):
            return None
        usual_pct = None if self.gate else USUAL_PRECISION_PCT
        return Goal(precision_pct=precision_pct or usual_pct, budget_s=budget_s, gate=self.gate)
