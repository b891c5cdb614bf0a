"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

import driftwise as dw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python blocks, and a tutorial's commands too, in order."""
    languages = "python|sh" if page.name.startswith("tutorial") else "python"
    return re.findall(
        rf"^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in examples(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            run = cli(*arguments)
            assert (program, run.status) == ("driftwise", 0), run.err


@pytest.mark.parametrize(("name", "shape"), [("us-stocks", (4531, 20)), ("etfs", (4194, 18))])
def test_the_dated_datasets(name, shape):
    market = dw.load(name)
    assert (market.prices.shape, str(market.closes[-1].date())) == (shape, "2022-12-30")
    assert set(market.fields) == ({"open", "high", "low", "volume"} if name == "us-stocks" else set())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_docstring_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    failed, attempted = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert (failed, attempted > 0) == (0, True)
