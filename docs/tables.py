"""`python docs/tables.py` writes factors.md and columns.md from the declarations in the source."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from secmig.hosts.profiles import BUILT_IN
from secmig.records import columns
from secmig.records.columns import Column, common, disk, imported, migration, services
from secmig.records.factors import Factor, flag
from secmig.study.file import read_study, shipped_studies
from secmig.study.kinds.table import KINDS
from secmig.tunnels.contract import CIPHERS
from secmig.tunnels.table import TRANSPORTS
from secmig.workloads.crypto.algorithms import ALGORITHMS
from secmig.workloads.memory.load import USUAL_RATE
from secmig.workloads.table import BENCHMARKS

FOLDER = Path(__file__).parent

#: These sections of studies.md and method.md describe each kind.
SECTIONS = {
    "migration": "migrations",
    "convergence": "convergence",
    "throughput": "throughput",
    "crypto": "ciphers",
    "rpc": "a-secured-service",
    "platform": "platform-baselines",
    "disk": "disk-encryption",
}
MIGRATION_PARTS = {
    "The stream": migration.STREAM,
    "What a client sees": migration.CLIENT,
    "CPU": migration.COSTS,
    "The proofs": (*migration.GUEST, *migration.PATH),
    "A disk that moves": disk.MOVED,
    "A service": services.FELT,
}
#: For factors whose parser neither lists its values nor bounds them.
VALUES_BY_NAME = {
    "host": "a [host](hosts.md)",
    "guest": "an [SSH host](studies.md#your-own-vm)",
    "route": "two [hosts](hosts.md)",
    "tunnel": "a [tunnel](studies.md#tunnels)",
    "qemu": "a [build](studies.md#comparing-builds-of-qemu)",
    "qemu_settings": "`default`, or [your own](extending.md#qemu-settings)",
    "workload": "a [workload](studies.md#workloads), or [your own](extending.md#a-workload)",
    "cpu_model": "a [model](studies.md#migrations)",
    "fill": "a share or a size",
    "data_kind": "`random`, `text`, `zeros`, `file:PATH`",
    "disk_cipher": "a [cipher](studies.md#disk-encryption)",
    "key_bits": "by [algorithm](#algorithms)",
}
VALUES_BY_UNIT = {
    "": "a number",
    "per_s": "a number",
    "bytes": "a size",
    "ms": "a time",
    "bytes_per_s": "a rate, or `unlimited`",
    "mbit_s": "a speed, or `unlimited`",
}

FACTORS_OPENING = """\
# Factors

A factor is a key of a [study's](studies.md) `[matrix]`. Its exported column has the same name, with
a unit where it has one: `memory` is `memory_bytes`, and `link` is `link_mbit_s`. Where no default
is shown, the factor is unset or depends on the others. Two defaults differ on your own machines:
`link` is `unlimited` on [SSH hosts](hosts.md#ssh-hosts), and `workload` is `idle` in [your own
VM](studies.md#your-own-vm)."""

ALGORITHMS_OPENING = """\
The default mode is `cbc`, or `oaep` for RSA, and the default library is the first that has the
mode. Keys go in steps of 8 bits. DES and 3DES count their parity bits. XTS uses two keys of the
given size, which cannot be 192. `threads` applies to RSA only."""

COLUMNS_OPENING = """\
# Columns

`secmig export` gives one flat row for each trial. It holds `kind`, the name of the `run`, the
trial's [factors](factors.md), and the columns below. A name ends in its unit, and what was not
measured is null. The heading is what the report and the terminal call the column."""


def pages() -> dict[Path, str]:
    notice = "<!-- Written by docs/tables.py. Change the declarations, and run it again. -->"
    parts = {"factors.md": _factors_page(), "columns.md": _columns_page()}
    return {FOLDER / name: "\n\n".join([notice, *page]) + "\n" for name, page in parts.items()}


def _factors_page() -> Iterator[str]:
    of_kind = {name: kind.factors(BUILT_IN) for name, kind in KINDS.items()}
    yield FACTORS_OPENING
    for kind in (kind for kind in KINDS if kind not in BENCHMARKS):
        yield from _section(f"## `{kind}`", f"studies.md#{SECTIONS[kind]}")
        if kind == "convergence":
            kept = {factor.name for factor in of_kind[kind]}
            fixed = (factor.name for factor in of_kind["migration"] if factor.name not in kept)
            yield f"Those of `migration`, except {_names(fixed)}."
        else:
            yield _factor_table(of_kind[kind])

    first, benchmark = next(iter(BENCHMARKS.items()))
    yield "## Every in-guest kind"
    yield f'These apply to {_names(BENCHMARKS)}. `hypervisor = "native"` runs on the host itself.'
    yield _factor_table(each for each in of_kind[first] if each not in benchmark.factors)
    for kind, benchmark in BENCHMARKS.items():
        yield from _section(f"## `{kind}`", f"studies.md#{SECTIONS[kind]}")
        yield _factor_table(benchmark.factors)
    yield from _tunnels()
    yield from _algorithms()
    yield "## Shipped studies"
    studies = ((f"`{name}`", read_study(name).settings.description) for name in shipped_studies())
    yield _table(("Study", "What it shows"), studies)


def _tunnels() -> Iterator[str]:
    transports = {name: each for name, each in TRANSPORTS.items() if each.takes_cipher}
    rows = (
        (f"`{cipher}`", *("" if cipher in each.lacks else "yes" for each in transports.values()))
        for cipher in CIPHERS
    )
    yield "## Tunnels"
    yield "`default` is whatever the ends negotiate. Over TLS, CBC and `null` use TLS 1.2."
    yield _table(("Cipher", *(f"`{name}:`" for name in transports)), rows)


def _algorithms() -> Iterator[str]:
    libraries = ALGORITHMS["aes"].libraries
    rows = []
    for name, algorithm in ALGORITHMS.items():
        bits = algorithm.key_bits
        sizes = f"{bits[0]} to {bits[-1]}" if isinstance(bits, range) else ", ".join(map(str, bits))
        modes = (
            ", ".join(mode or "yes" for mode in algorithm.libraries.get(library, ()))
            for library in libraries
        )
        rows.append((f"`{name}`", sizes, str(algorithm.default_key_bits), *modes))
    yield "## Algorithms"
    yield ALGORITHMS_OPENING
    yield _table(("Algorithm", "Key bits", "Default", *(f"`{each}`" for each in libraries)), rows)


def _columns_page() -> Iterator[str]:
    listed: set[str] = set()

    def table(group: Sequence[Column]) -> Iterator[str]:
        """A column is explained once, and after that only named."""
        new = [column for column in group if column.name not in listed]
        yield _table(
            ("Column", "Heading", "Meaning"),
            ((f"`{column.name}`", column.heading, column.meaning) for column in new),
        )
        if again := [column.name for column in group if column.name in listed]:
            yield f"It also has {_names(again)}, as above."
        listed.update(column.name for column in new)

    yield COLUMNS_OPENING
    yield from _section("## Every trial", "method.md#outcomes")
    yield from table(common.TRIAL)
    for kind in columns.KINDS:
        if kind == "migration":
            yield f"## `{kind}`"
            for title, group in MIGRATION_PARTS.items():
                yield from _section(f"### {title}", f"method.md#{title.lower().replace(' ', '-')}")
                yield from table(group)
            yield "### The machine"
            yield from table([each for each in columns.results(kind) if each.name not in listed])
        else:
            yield from _section(f"## `{kind}`", f"method.md#{SECTIONS[kind]}")
            yield from table(columns.results(kind))
    yield from _section("## An imported migration", "drain.md#importing-your-migrations")
    yield from table(imported.RESULTS)


def _factor_table(factors: Iterable[Factor]) -> str:
    rows = (
        (f"`{each.name}`", _default(each), _values(each), columns.describe(each.column).meaning)
        for each in factors
    )
    return _table(("Factor", "Default", "Values", "Meaning"), rows)


def _default(factor: Factor) -> str:
    if factor.default in (None, USUAL_RATE):
        return ""
    return f"`{str(factor.default).lower() if factor.parse is flag else factor.default}`"


def _values(factor: Factor) -> str:
    """`choice` and `whole` close over what they accept, and so does `within`."""
    if factor.name in VALUES_BY_NAME:
        return VALUES_BY_NAME[factor.name]
    if factor.parse is flag:
        return "`true`, `false`"
    accepted = inspect.getclosurevars(factor.parse).nonlocals
    if "names" in accepted:
        return ", ".join(f"`{name}`" for name in accepted["names"])
    if "lowest" in accepted and (not factor.unit or isinstance(accepted["lowest"], str)):
        return f"{accepted['lowest']} to {accepted['highest']}"
    return VALUES_BY_UNIT[factor.unit]


def _section(heading: str, method: str) -> tuple[str, str]:
    return heading, f"See the [description]({method})."


def _names(names: Iterable[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return "\n".join([first, "|---" * len(headings) + "|", *rest])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
