"""Targets for `secmig check`: a fleet takes seconds, and a lost host holds up no other."""

import time

from bench.targets import Row, at_most, exact, judged, mean
from bench.trials import temporary_folder
from tests.sites.fleet import LabFleet, sound_fleet

HOSTS, REPEATS = 40, 3
NAMES = [f"node{number}" for number in range(1, HOSTS + 1)]


def _timed(fleet: LabFleet) -> tuple[list[float], list[tuple[str, str]]]:
    """Returns the time of each check, and the verdicts of all their hosts."""
    times_s, verdicts = [], []
    for _ in range(REPEATS):
        started_at = time.monotonic()
        hosts = fleet.check().hosts
        times_s.append(time.monotonic() - started_at)
        verdicts += [(name, host["verdict"]) for name, host in hosts.items()]
    return times_s, verdicts


def measure() -> list[Row]:
    with sound_fleet(temporary_folder(), NAMES) as fleet:
        sound_s, sound = _timed(fleet)
        fleet.write(NAMES[0], {"/usr/local/bin/stat": "#!/bin/sh\nexec sleep 600\n"}, "755")
        fleet.site.hosts[NAMES[1]].run(["ip", "link", "set", "eth0", "down"])
        lossy_s, lossy = _timed(fleet)
    expected = dict.fromkeys(NAMES, "pass") | dict.fromkeys(NAMES[:2], "unknown")
    right = sum(verdict == "pass" for _, verdict in sound)
    right += sum(verdict == expected[name] for name, verdict in lossy)
    count = 2 * REPEATS * HOSTS
    return [
        judged(f"`secmig check` of {HOSTS} lab hosts", mean(sound_s), at_most(30), ".1f", "s"),
        judged("The same, with one dead and one hanging", mean(lossy_s), at_most(30), ".1f", "s"),
        exact(
            "Right verdicts in those checks: `unknown` for those two, and otherwise `pass`",
            "all",
            f"{right} of {count}",
            right == count,
        ),
    ]
