"""The processor: digits of pi."""

from pathlib import Path

from secmig.hosts.images.programs import Program
from secmig.records.errors import SecmigError
from secmig.workloads.contract import Site
from secmig.workloads.reports import ProgramReport, python_report

PROGRAM = Program("secmig_pi", Path(__file__).parent / "guest")
COLUMN = "pi_time_s"

#: Peak memory, which the check sets and not the timed computation.
BYTES_A_DIGIT = 20


class _PiReport(ProgramReport):
    time_s: float
    wrong_decimal: int | None


def measure(site: Site, digits: int, timeout_s: float) -> dict[str, float]:
    packages = {"gmpy2": "python3-gmpy2 (gmpy2, with pip)"}
    result = python_report(_PiReport, site, PROGRAM, [digits], packages, timeout_s)
    if result.wrong_decimal is not None:
        raise SecmigError(
            f"on {site.shell.name}, two ways to compute pi differ "
            f"at decimal {result.wrong_decimal} of {digits}"
        )
    return {COLUMN: result.time_s}
