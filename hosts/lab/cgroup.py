"""A CPU limit for a lab host, on either version of control groups."""

from dataclasses import dataclass
from pathlib import Path

from secmig.records.errors import MachineError

# The usual period of 100 ms would stop a guest for long enough to look like downtime.
PERIOD_US = 4000
SHORTEST_QUOTA_US = 1000


@dataclass(frozen=True)
class Controller:
    root: Path
    version: int


def cpu_controller() -> Controller:
    for mount in Path("/proc/mounts").read_text().splitlines():
        _, place, kind, options, *_ = mount.split()
        root = Path(place)
        if kind == "cgroup" and "cpu" in options.split(","):
            return Controller(root, 1)
        if kind == "cgroup2" and "cpu" in (root / "cgroup.subtree_control").read_text().split():
            return Controller(root, 2)
    raise MachineError(
        "lab hosts need the CPU controller of control groups: enable it with "
        "`echo +cpu > /sys/fs/cgroup/cgroup.subtree_control`"
    )


class CpuLimit:
    """The group is listed in the scratch folder, whose sweeper removes it."""

    def __init__(self, controller: Controller, scratch: Path, name: str, cpu_pct: float) -> None:
        self._version = controller.version
        self._group = controller.root / f"{scratch.name}-{name}"
        with (scratch / "cgroups").open("a") as groups:
            print(self._group, file=groups)
        self._group.mkdir()
        self._quota_us = max(round(PERIOD_US * cpu_pct / 100), SHORTEST_QUOTA_US)
        self._period_us = round(self._quota_us * 100 / cpu_pct)
        self.enforce(True)

    def enforce(self, limited: bool) -> None:
        if self._version == 1:
            (self._group / "cpu.cfs_period_us").write_text(str(self._period_us))
            (self._group / "cpu.cfs_quota_us").write_text(str(self._quota_us if limited else -1))
        else:
            quota = self._quota_us if limited else "max"
            (self._group / "cpu.max").write_text(f"{quota} {self._period_us}")

    @property
    def prefix(self) -> list[str]:
        """Put before a command, runs it under the limit."""
        members = self._group / ("tasks" if self._version == 1 else "cgroup.procs")
        return ["sh", "-c", 'echo 0 >"$0" && exec "$@"', str(members)]

    def throttled_s(self) -> float:
        stat = dict(line.split() for line in (self._group / "cpu.stat").read_text().splitlines())
        if self._version == 1:
            return int(stat["throttled_time"]) / 1e9
        return int(stat["throttled_usec"]) / 1e6
