"""The manual's examples work, and its tables and quotations match the source."""

import ast
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from reference import streams, synthetic
from typer.testing import CliRunner

from secmig.cli.main import app
from secmig.records import columns
from secmig.study.file import read_study, shipped_studies
from secmig.study.kinds.table import KINDS
from support.lab import plan_of
from support.source import SOURCES

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
WRITTEN = {path: text for path, text in PAGES.items() if not text.startswith("<!-- Written by")}
#: These commands need no guest and no host, so they are run. The others are only parsed.
OFFLINE = {"plan", "export", "report", "compare", "effects", "advise", "import"}
#: These stand in for what the other commands would have written.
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


def blocks(language, pages=PAGES):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in pages for block in re.findall(pattern, PAGES[page], re.M | re.S)]


def examples(pages=PAGES):
    """Yields the words of each command up to any pipe, and the output that is shown for it."""
    for block in blocks("(?:sh|console|bash)", pages):
        prompt = r"^\$ " if block.startswith("$ ") else "^"
        for example in re.split(prompt, block.replace("\\\n", " "), flags=re.M):
            line, _, shown = example.partition("\n")
            if match := re.match(r"(?:sudo )?(?:\S*/)?((?:secmig|make) [^>|]*)", line):
                yield shlex.split(match[1], comments=True), shown


def commands(program):
    return [words[1:] for words, _ in examples() if words[0] == program]


def parameters(words):
    command = typer.main.get_command(app).commands[words[0]]
    return command.make_context(words[0], words[1:]).params


def as_secmig(program, *words):
    """Returns the arguments that secmig gets, or none for a make target that runs no study."""
    if program == "secmig":
        return list(words)
    variables = dict(word.split("=", 1) for word in words[1:])
    study = variables.get("STUDY", words[0])
    return ["run", study, "--out", variables["OUT"]] if "OUT" in variables else []


def stand_in(command, out, study=None):
    if Path(out).exists() or Path(out).is_absolute():
        return
    if command == "survey":
        Path(out).write_text(SURVEY)
    elif command == "run" and (study in shipped_studies() or Path(study).exists()):
        RUNS[read_study(study).settings.kind](Path(out))


def inputs(given):
    study = [given["study"]] if given.get("study", "").endswith(".toml") else []
    return [*given.get("sources", ()), *given.get("files", ()), *study, given.get("vms") or "."]


def numbers(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", text))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def wording(node):
    """A string of the source, with … for each value that is put into it."""
    if isinstance(node, ast.JoinedStr):
        return "".join(wording(part) or "…" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text[:30])
def test_a_study_example_plans(text):
    assert plan_of(text).runnable


@pytest.mark.parametrize("words", commands("secmig"), ids=" ".join)
def test_a_command_example_parses(words):
    study = parameters(words).get("study", "smoke")
    assert study.endswith(".toml") or read_study(study)


@pytest.mark.parametrize("words", commands("make"), ids=" ".join)
def test_a_make_example_names_a_target(words):
    targets = re.findall(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.M)
    assert words[0] in " ".join(targets).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_commands_that_need_no_host_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tests").symlink_to(ROOT / "tests")
    Path("results").mkdir()
    for text in blocks("toml", [page]):
        if name := re.match(r"# (\S+\.toml)\n", text):
            Path(name[1]).write_text(text)
    if page.name != "README.md":
        stand_in("run", "results/lab", "smoke")
        stand_in("run", "results/ceiling", "throughput")
        stand_in("survey", "results/vms.csv")
    for words, shown in examples([page]):
        if not (arguments := as_secmig(*words)):
            continue
        given = parameters(arguments)
        if arguments[0] not in OFFLINE:
            stand_in(arguments[0], given.get("out") or ".", given.get("study"))
        elif all(Path(path).exists() for path in inputs(given)):
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
            if not any(word.startswith("results/") for word in words):
                assert numbers(shown) <= numbers(result.output), (words, result.output)
        else:
            assert page.name != "README.md", f"nothing makes the input of {words}"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_manual_stays_short():
    words = [word for text in WRITTEN.values() for word in text.split() if re.search(r"\w", word)]
    assert len(words) < 16_000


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
