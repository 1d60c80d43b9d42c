"""The manual's examples run, and its tables and quotations match the source.

An example that needs no host runs here at once. A study is planned at once, and `make test-site`
runs a slice of it. Any other example fails, unless ELSEWHERE names the test that runs it.
"""

import ast
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer
from reference import streams, synthetic
from typer.testing import CliRunner

from secmig.cli.main import app
from secmig.records import columns
from secmig.study.file import read_study, shipped_studies
from secmig.study.kinds.table import KINDS
from secmig.study.plan import make_plan
from support.builds import own_build
from support.lab import exported, secmig
from support.manual import PAGES, ROOT, examples, secmig_arguments
from support.source import SOURCES
from tests.sites.site import on_lab_hosts
from tests.sites.workstation import Workstation

WRITTEN = {path: text for path, text in PAGES.items() if not text.startswith("<!-- Written by")}
EXAMPLES = {path: list(examples(text)) for path, text in PAGES.items()}
#: These commands need no guest and no host.
OFFLINE = {"plan", "export", "report", "compare", "effects", "advise", "import", "rollout"}
MIGRATE = "virsh -c qemu:///system migrate --live --tls canary"
#: The test that runs each remaining example, with its own hosts' names and certificates.
ELSEWHERE = {
    ".ci/run": ["make setup", "make lint", "make test"],
    "tests/audit/test_page.py::test_the_manuals_signature_holds_only_for_unaltered_evidence": [
        "cd evidence",
        "sha256sum -- *.json *.html >SHA256SUMS",
        "ssh-keygen -Y sign -f ~/.ssh/id_ed25519 -n secmig SHA256SUMS",
        'echo "ops $(cat ops.pub)" >signers',
        "ssh-keygen -Y verify -f signers -I ops -n secmig -s SHA256SUMS.sig <SHA256SUMS"
        " && sha256sum -c SHA256SUMS",
    ],
    "tests/hosts/test_ssh.py::test_an_ordinary_user_migrates_with_a_private_guest_network": [
        "SSH hosts"
    ],
    "tests/sites/test_advised_settings.py"
    "::test_two_hosts_end_with_a_drain_plan_and_a_filed_audit": [
        "secmig survey qemu+ssh://ops@node1/system --out results/vms.csv",
        "secmig survey qemu+ssh://root@node1/system qemu+ssh://root@node2/system --out vms.csv",
    ],
    "tests/sites/test_audit_command.py::test_an_ordinary_user_is_told_the_rule_for_both_hosts": [
        "secmig doctor --capture ops@node1 --capture ops@node2",
        "secmig audit --vm ops@canary --from ops@node1 --to ops@node2 --"
        f" ssh ops@node1 {MIGRATE} qemu+ssh://node2/system",
    ],
    "tests/sites/test_check.py::test_sound_hosts_pass_every_rule_and_are_left_as_they_were": [
        "secmig check ops@node1 ops@node2",
        "secmig check node1 node2",
    ],
    "tests/sites/test_check.py::test_the_manuals_timer_is_sound_and_its_command_runs": [
        "/etc/systemd/system/secmig-check.service",
        "/etc/systemd/system/secmig-check.timer",
    ],
    "tests/sites/test_on_lab_hosts.py::test_a_study_takes_the_vm_to_and_fro": ["Your own VM"],
    "tests/sites/test_rollout.py::test_on_lab_hosts": [
        "secmig check ops@node1 ops@node2 ops@node3 --out evidence",
        "secmig audit --vm ops@canary --tour ops@node1,ops@node2,ops@node3 --out evidence --"
        f" ssh {{from}} {MIGRATE} qemu+ssh://{{to}}/system",
        "secmig report evidence --out evidence/pack.html",
    ],
    "tests/test_docs.py::test_the_doctor_passes_the_lab": ["sudo .venv/bin/secmig doctor smoke"],
}
TIED = {name for names in ELSEWHERE.values() for name in names}
#: These stand in for the folder that a run would have written.
RUNS = {
    "migration": lambda path: shutil.copytree(ROOT / "tests/fixtures/format-2", path),
    "throughput": lambda path: streams.folder(path, streams.study()),
    "crypto": lambda path: synthetic.folder(path, synthetic.ciphers()),
    "rpc": lambda path: synthetic.folder(path, synthetic.requests()),
}
SURVEY = """\
vm,host,memory_bytes,used_bytes,window_s,dirty_bytes
web,node1,4294967296,2147483648,1,10485760
db,node1,17179869184,12884901888,1,52428800
"""
#: One cell with its baseline, once. A budget never stops a cell's first trial.
ONCE = ("--repeats", "1", "--budget", "1s")
SLICE = ("--shard", "1/60")


def parameters(arguments):
    command = typer.main.get_command(app).commands[arguments[0]]
    return command.make_context(arguments[0], list(arguments[1:])).params


def numbers(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", text))


def succeeds(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, (arguments, result.output)
    return result.output


def write_files(page):
    """Saves what the page tells its reader to save in the working directory."""
    for example in page:
        if example.is_file and "/" not in example.name:
            Path(example.name).write_text(example.text)


def here(arguments):
    """Moves the manual's builds of QEMU from /opt to the working directory."""
    return [word.replace("/opt/", "./") for word in arguments]


def as_plan(arguments):
    """`secmig plan`, with those of a run's options that it takes."""
    accepted = {"--repeats", "--precision", "--budget", "--set", "--shard", "--host"}
    words = [part for word in arguments for part in re.split("(?<=^--host)=", word)]
    options = [pair for pair in zip(words[2::2], words[3::2], strict=True) if pair[0] in accepted]
    return ["plan", words[1], *(word for pair in options for word in pair)]


def run_command(example):
    arguments = here(secmig_arguments(example.name))
    given = parameters(arguments) if arguments else {}
    if example.name in TIED:
        if arguments[:1] == ["survey"]:
            Path(given["out"]).write_text(SURVEY)
    elif arguments[:1] == ["run"]:
        assert re.search(r"Trials: [1-9]", succeeds(*as_plan(arguments))), "it runs no trial"
        if given["out"] and not Path(given["out"]).exists():
            RUNS[read_study(given["study"]).settings.kind](Path(given["out"]))
    else:
        assert OFFLINE.intersection(arguments[:1]), f"no test runs `{example.name}`"
        assert numbers(example.text) <= numbers(output := succeeds(*arguments)), output


def run_page(page):
    write_files(page)
    studies = "".join(example.text for example in page if example.language == "toml")
    for example in page:
        if example.language == "command":
            run_command(example)
        elif example.language == "toml":
            Path("example.toml").write_text(example.text)
            assert make_plan(read_study("example.toml")).runnable
            hosts = tomllib.loads(example.text).get("hosts", {}).values()
            in_the_lab = not any("ssh" in host for host in hosts)
            assert in_the_lab or example.name in TIED, f"no test runs the study in {example.name}"
        elif example.language == "python":
            exec(example.text, {})
        else:
            in_a_study = example.is_file and f'"{example.name}"' in studies
            assert in_a_study or example.name in TIED, f"no test runs the block in {example.name}"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A working directory with what the manual takes for granted."""
    monkeypatch.chdir(tmp_path)
    Path("tests").symlink_to(ROOT / "tests")
    for build in ("build", "qemu-good"):
        Path(build).mkdir()
        Path(build, "qemu-system-x86_64").touch(0o755)
    Path("results").mkdir()
    for name in ("last-week", "today"):
        cell = {"tunnels": ["none"], "modes": ["precopy"], "routes": ["fast->fast"]}
        synthetic.folder(Path(name), synthetic.migrations(**cell, repeats=9), name)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_every_example_runs_or_names_its_test(page, checkout):
    run_page(EXAMPLES[page])


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("sh\nsecmig report results/absent", "results/absent"),
        ("sh\nsecmig plan smoke --no-such", "--no-such"),
        ("sh\nmake migrate-matrix STUDY=absent.toml", "absent.toml"),
        ("sh\nsecmig run smoke --set mode=precpy", "precpy"),
        ("sh\nsecmig run tls-gate --shard 2/2", "runs no trial"),
        ("sh\nsecmig check node9", "no test runs"),
        ("sh\nvirsh list", "no test runs"),
        ("console\n$ secmig plan smoke\nCells: 4321", "4321"),
        ("python\nfrom secmig.analysis import absent", "absent"),
        ("toml\n[matrix]\nmode = 'precpy'", "precpy"),
        ("toml\n[matrix]\nroute = 'a->a'\n[hosts]\na = { ssh = 'a' }", "no test runs"),
        ("yaml\non: push", "no test runs"),
    ],
)
def test_an_example_that_cannot_run_is_caught(block, message, checkout):
    with pytest.raises(Exception, match=message):
        run_page(list(examples(f"```{block}\n```\n")))


@pytest.mark.parametrize("test", ELSEWHERE)
def test_a_tie_names_a_real_test_and_real_examples(test):
    path, _, function = test.partition("::")
    source = (ROOT / path).read_text()
    assert not function or f"def {function}(" in source
    assert set(ELSEWHERE[test]) <= {example.name for page in EXAMPLES.values() for example in page}


def runs(on_ssh_hosts):
    """Each distinct `secmig run` among the examples, with its page."""
    pages = {}
    for path, page in EXAMPLES.items():
        for example in page:
            arguments = secmig_arguments(example.name) if example.language == "command" else ()
            remote = any(word.startswith("--host") for word in arguments)
            if arguments[:1] == ("run",) and remote == on_ssh_hosts and example.name not in TIED:
                pages[arguments] = path
    return [pytest.param(*pair, id=" ".join(pair[0])) for pair in pages.items()]


def studies():
    return [
        pytest.param(example.text, path, id=example.name)
        for path, page in EXAMPLES.items()
        for example in page
        if example.language == "toml" and example.name not in TIED
    ]


def outcomes(folder):
    return {row.outcome for row in exported(folder)}


@pytest.mark.site
@pytest.mark.parametrize(("arguments", "page"), runs(on_ssh_hosts=False))
def test_a_run_works_in_the_lab(arguments, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(EXAMPLES[page])
    for build in ("build", "qemu-good"):
        own_build(tmp_path / build)
    is_gate = "--fail-over" in arguments
    result = secmig(*here(arguments), *ONCE, *(() if is_gate else SLICE), "--out", "out")
    # One repeat leaves a gate undecided.
    assert result.returncode == (125 if is_gate else 0), result.stderr
    assert outcomes("out") - {"not-converged"} == {"completed"}


@pytest.mark.site
@pytest.mark.parametrize(("text", "page"), studies())
def test_a_study_works_in_the_lab(text, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(EXAMPLES[page])
    Path("example.toml").write_text(text)
    result = secmig("run", "example.toml", *ONCE, *SLICE, "--out", "out")
    assert result.returncode == 0, result.stderr
    assert outcomes("out") - {"not-converged"} == {"completed"}


@pytest.fixture(scope="module")
def site():
    with on_lab_hosts(("node1", "node2", "node3", "node4")) as made:
        for host in made.hosts.values():
            made.add_user(host, "ops")
        yield made


@pytest.mark.site
@pytest.mark.parametrize(("arguments", "page"), runs(on_ssh_hosts=True))
def test_a_run_works_on_ssh_hosts(arguments, page, site, tmp_path):
    command = ["secmig", *arguments, *ONCE, "--set", "size=16MiB", "--out", "out"]
    Workstation(site, tmp_path).types(shlex.join(command))
    ended = {(row.tunnel.startswith("stunnel"), row.outcome) for row in exported(tmp_path / "out")}
    # These stock hosts have no stunnel.
    assert ended == {(False, "completed"), (True, "unsupported")}


@pytest.mark.site
def test_the_doctor_passes_the_lab():
    result = secmig("doctor", "smoke")
    assert (result.returncode, "FAILED" in result.stdout) == (0, False), result.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def wording(node):
    """A string of the source, with … for each value that is put into it."""
    if isinstance(node, ast.JoinedStr):
        return "".join(wording(part) or "…" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_manual_stays_short():
    assert sum(len(text.split()) for text in WRITTEN.values()) < 16_000


def test_each_page_gives_a_command_before_its_first_section():
    command = re.compile(r"^(\$ )?(sudo )?(\S*/)?(secmig|make) ", re.M)
    openings = {page.name: text.partition("\n## ")[0] for page, text in WRITTEN.items()}
    lacking = {name for name, opening in openings.items() if not command.search(opening)}
    assert lacking == set()


def test_the_readme_links_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"/{page.name})" not in readme] == []


def test_the_generated_tables_are_current():
    for page, text in runpy.run_path(str(ROOT / "docs" / "tables.py"))["pages"]().items():
        assert PAGES[page] == text, "run `python docs/tables.py`"


def test_every_factor_result_and_shipped_study_is_documented():
    manual = "".join(PAGES.values())
    factors = [factor.name for kind in KINDS.values() for factor in kind.factors({})]
    results = [column.name for kind in KINDS for column in columns.results(kind)]
    names = [*factors, *results, *shipped_studies()]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_troubleshooting_quotes_messages_that_secmig_has():
    quoted = re.findall(r"^\| `(.*?)` \|", PAGES[ROOT / "docs" / "start.md"], re.M)
    trees = (ast.parse(path.read_text()) for path in SOURCES)
    said = "\n".join(filter(None, (wording(node) for tree in trees for node in ast.walk(tree))))
    assert quoted
    assert [message for message in quoted if message not in said] == []
