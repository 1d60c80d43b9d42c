"""Run one trial of a phase, and print its result as a line of JSON."""

from __future__ import annotations

import argparse
import json
import sys

import Cryptodome

from .phase import Phase
from .request import RequestPhase
from .setup import SetupPhase
from .trial import TrialFailed, accepted_forgeries, measure, serving


def main() -> None:
    command = argparse.ArgumentParser(prog="secmig_rpc", description=__doc__)
    phases = command.add_subparsers(dest="phase", required=True)
    setup, request = phases.add_parser("setup"), phases.add_parser("request")
    setup.add_argument("--clients", type=int, required=True)
    setup.add_argument("--key-bits", type=int, required=True)
    request.add_argument("--clients", type=int, required=True)
    request.add_argument("--requests", type=int, required=True)
    request.add_argument("--key-bits", type=int, help="use RSA keys of this size, and not AES")
    options = command.parse_args()

    phase: Phase
    if options.phase == "setup":
        phase = SetupPhase(options.clients, options.key_bits)
    else:
        phase = RequestPhase(options.clients, options.requests, options.key_bits)
    phase.rehearse()
    with serving(phase) as address:
        try:
            times = measure(phase, address)
        except TrialFailed as failure:
            sys.exit(str(failure))
        accepted = accepted_forgeries(phase, address)
    result = {"times": times, "accepted": accepted, "library_version": Cryptodome.__version__}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
