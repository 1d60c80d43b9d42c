"""Targets for the in-guest studies."""

import re
from statistics import fmean

from bench import crypto
from bench.targets import Row, between, interleaved, judged, paired_ratio
from bench.trials import completed, plan_of, study_text
from secmig.records.units import GIB
from secmig.study.kinds.in_guest import open_site
from secmig.study.plan import Plan
from secmig.study.rig import Rig, open_rig
from secmig.workloads.contract import SiteNeeds
from secmig.workloads.platform.routing import routed

#: Each side takes iperf3's default of 10 s.
IPERF_PAIRS = 5


def ciphers() -> list[Row]:
    plan = plan_of(study_text({}, kind="crypto"))
    with open_rig(plan.study) as rig, open_site(plan.cells[0].cell, SiteNeeds(GIB), rig) as site:
        return crypto.measure(site)


def iperf() -> list[Row]:
    plan = plan_of(study_text({"hypervisor": "native", "benchmark": "iperf"}, kind="platform"))
    with open_rig(plan.study) as rig:
        ours, by_hand = interleaved(
            IPERF_PAIRS,
            lambda: completed(plan, rig).number("iperf_received_mbit_s"),
            lambda: _by_hand_mbit_s(plan, rig),
        )
    return [
        judged(
            f"Native iperf ÷ iperf3 by hand, {IPERF_PAIRS} pairs",
            paired_ratio(ours, by_hand),
            between(0.95, 1.05),
            note=f"{fmean(ours):.0f} against {fmean(by_hand):.0f} Mbit/s",
        )
    ]


def _by_hand_mbit_s(plan: Plan, rig: Rig) -> float:
    with (
        open_site(plan.cells[0].cell, SiteNeeds(peers=2), rig) as site,
        routed(site) as path,
        path.receiver.listening(["iperf3", "-s", "-B", path.receiver_address], 5201),
    ):
        output = path.sender.run(["iperf3", "-c", path.receiver_address, "-f", "m"])
    return float(re.findall(r"([\d.]+) Mbits/sec\s+receiver", output)[0])
