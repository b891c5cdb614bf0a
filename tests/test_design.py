"""Rules of the design that a reader relies on."""

import ast
import inspect
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import driftwise as dw


def test_no_imports_run_in_a_circle():
    graph = grimp.build_graph(
        "driftwise", cache_dir=None
    )  # it counts imports within functions and for types too
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_each_class_name_is_used_once():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(dw.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Optimizer"]  # public in two packages


@pytest.mark.parametrize(
    "name",
    [
        "load",
        "backtest",
        "compare",
        "sweep",
        "evidence",
        "check_strategy",
        "risk",
        "write_report",
        "Rules",
        "OLMAR",
    ],
)
def test_help_shows_every_keyword_with_its_meaning(name):
    function = getattr(dw, name)
    lines = inspect.getdoc(function).splitlines()
    for keyword in inspect.signature(function).parameters:
        assert lines[lines.index(keyword) + 1].strip(), keyword
