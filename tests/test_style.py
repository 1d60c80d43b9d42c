"""The rules of style that ruff cannot hold. Each rule is shown a fault, and then the source."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

from support.source import SOURCES

ROOT = Path(__file__).parents[1]
NAMES = (str(path.relative_to(ROOT)) for path in SOURCES)
TREES = {name: ast.parse((ROOT / name).read_text()) for name in NAMES}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
MUTATORS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "setdefault", "update"}


def called(node):
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def is_sequence(node):
    text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return text or isinstance(node, ast.JoinedStr | ast.List | ast.Tuple)


def is_condition(node):
    negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return negation or isinstance(node, ast.Compare) or called(node) in ("bool", "any", "all")


def is_count(node):
    number = isinstance(node, ast.Constant) and type(node.value) is int
    return number or isinstance(node, ast.BinOp) or called(node) in ("len", "max", "min", "round")


def boolean_products(tree):
    """A bare name could be a flag, so a literal is repeated only by what is plainly a count."""
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            pairs = ((node.left, node.right), (node.right, node.left))
            if any(is_condition(a) or (is_sequence(a) and not is_count(b)) for a, b in pairs):
                yield node


def loops_for_an_if(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.For):
            leaves = isinstance(node.body[-1], ast.Return | ast.Raise | ast.Break)
            runs_once = leaves and not any(isinstance(n, ast.Continue) for n in ast.walk(node))
            branches = (
                (node.iter.body, node.iter.orelse) if isinstance(node.iter, ast.IfExp) else ()
            )
            if runs_once or any(ast.unparse(branch) in ("()", "[]") for branch in branches):
                yield node


def changes_to_globals(tree):
    def stored(nodes):
        names = (n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}

    assignments = [node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
    # A logger's handlers are the standard library's state, and not the module's.
    shared = stored(node for node in assignments if called(node.value) != "logging.getLogger")
    for function in (node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)):
        arguments = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        outer = shared - stored([function]) - arguments
        for node in ast.walk(function):
            if isinstance(node, ast.Global):
                yield node
            elif isinstance(node, ast.Attribute | ast.Subscript):
                changes = (
                    not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in MUTATORS
                )
                if changes and getattr(node.value, "id", None) in outer:
                    yield node


def places(rule):
    assert TREES
    return [f"{name}:{node.lineno}" for name, tree in TREES.items() for node in rule(tree)]


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (boolean_products, '["--tls"] * encrypted'),
        (boolean_products, "size * (not shrinks)"),
        (loops_for_an_if, "for problem in problems:\n    raise Error(problem)"),
        (loops_for_an_if, "for host in hosts if wanted else ():\n    start(host)"),
        (changes_to_globals, "SEEN = set()\ndef see(name):\n    SEEN.add(name)"),
        (changes_to_globals, "SEEN = {}\ndef see(name):\n    SEEN[name] = True"),
        (changes_to_globals, "def see():\n    global seen"),
    ],
)
def test_a_rule_finds_its_fault(rule, fault):
    assert len(list(rule(ast.parse(fault)))) == 1


@pytest.mark.parametrize("rule", [boolean_products, loops_for_an_if, changes_to_globals])
def test_the_source_keeps_the_rule(rule):
    assert places(rule) == []


def test_a_class_name_has_one_meaning():
    modules = defaultdict(list)
    for name, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                modules[node.name].append(name)
    assert {name: where for name, where in modules.items() if len(where) > 1} == {}
