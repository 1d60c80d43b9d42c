"""`python -m bench [PART...]` prints one row of a Markdown table for each target.

With `--write`, they also replace that part's rows in docs/benchmarks.md or bench/README.md.
The exit status is 0 only if every row is met.
"""

import sys
from collections.abc import Callable

from bench import (
    advice,
    advice_speed,
    analysis,
    audit,
    check,
    gate,
    guests,
    hosts,
    migration,
    pace,
    precision,
    soak,
    table,
    throughput,
)
from bench.targets import Row, Status

PARTS: dict[str, Callable[[], list[Row]]] = {
    "matrix": precision.matrix,
    "precision": precision.against_fixed,
    "brief": precision.brief,
    "gate": gate.verdicts,
    "bisect": gate.bisect,
    "harness": migration.harness,
    "link": migration.link,
    "mirror": migration.mirror,
    "pause": migration.pause,
    "pace": pace.second_run,
    "audit": audit.measure,
    "hosts": hosts.measure,
    "paper": hosts.paper,
    "crypto": guests.ciphers,
    "iperf": guests.iperf,
    "analysis": analysis.measure,
    "ceiling": throughput.rates,
    "cpu": throughput.cpu,
    "throughput": throughput.study,
    "advice": advice.held_out,
    "records": advice.public_records,
    "fleet": advice_speed.fleet,
    "import": advice_speed.imports,
    "check": check.measure,
}
ON_REQUEST = {"soak": soak.measure}


def main(words: list[str]) -> int:
    parts, names = PARTS | ON_REQUEST, [word for word in words if word != "--write"]
    if unknown := [name for name in names if name not in parts]:
        sys.exit(f"no such part: {', '.join(unknown)}. There are: {', '.join(parts)}")
    print(table.HEADING, end="")
    statuses = set()
    for name in names or PARTS:
        rows = parts[name]()
        print("".join(table.line(name, row) for row in rows), end="", flush=True)
        statuses |= {row.status for row in rows}
        if "--write" in words:
            page = table.page_of(name)
            text = table.with_rows(page.read_text(encoding="utf-8"), list(parts), name, rows)
            page.write_text(text, encoding="utf-8")
    return int(statuses != {Status.MET})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
