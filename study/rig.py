"""What the trials of one run share: its hosts, its audits, and the guests that it keeps ready."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from secmig.hosts.fleet import Fleet
from secmig.hosts.scratch import scratch_folder
from secmig.hypervisors.qemu.build import Build
from secmig.migration.audit import Audits
from secmig.migration.saved_guests import SavedGuests
from secmig.migration.throughput.side_runs import GuestlessAudits, ZeroScans
from secmig.study.acceleration import Acceleration, boot_guest
from secmig.study.images import PROGRAMS
from secmig.study.standing_guests import StandingGuests
from secmig.study.study import Study

log = logging.getLogger(__name__)


class Rig:
    def __init__(self, study: Study, stack: ExitStack, scratch: Path) -> None:
        self.study = study
        self.scratch = scratch
        self.fleet = Fleet(
            stack,
            scratch,
            study.hosts,
            PROGRAMS,
            lambda: not self.acceleration.problem_here(),
            study.settings.host_wait_s,
            boot_guest,
        )
        self.acceleration: Acceleration = Acceleration(self.fleet, study.hosts)
        #: Each QEMU that has been identified, by its level of `qemu` or its host.
        self.builds: dict[str, Build] = {}
        self.saved_guests = SavedGuests()
        self.audits = Audits(self.saved_guests)
        self.guestless_audits = GuestlessAudits()
        self.zero_scans = ZeroScans()
        self.standing_guests = StandingGuests()

    def revive_lab(self) -> None:
        """If a lab host has died, stops them all, as they are linked. Trials then restart them."""
        if dead := self.fleet.dead_in_lab():
            log.info("The lab starts again, because a host has died: %s", ", ".join(dead))
            self.standing_guests.close()
            self.fleet.end_lab()


@contextmanager
def open_rig(study: Study) -> Iterator[Rig]:
    with scratch_folder() as scratch, ExitStack() as stack:
        rig = Rig(study, stack, scratch)
        try:
            yield rig
        finally:
            rig.standing_guests.close()
