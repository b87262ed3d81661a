"""The layers, and the examples in the docs."""

import ast
import doctest
import graphlib
import re
import shlex
from pathlib import Path

import pytest

import fastrec as fr
from fastrec.cli import main

ROOT = Path(__file__).parent.parent
LAYERS = ["data", "io", "datasets", "split", "core", "mining", "models", "evaluation", "cli"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_numba_stays_in_the_kernels_and_the_library_out_of_them():
    for folder, banned in (
        ("fastrec", {"numba", "llvmlite", "bench"}),
        ("kernels", {"fastrec", "pandas"}),
        ("tests/reference", {"fastrec", "fastrec_kernels"}),
    ):
        for path in (ROOT / folder).rglob("*.py"):
            assert not banned & {name.split(".")[0] for name in imports(path)}, path


def test_imports_point_one_way():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "fastrec").rglob("*.py")
    }
    graph = {
        name: {m for used in imports(path) for m in (used, used.rpartition(".")[0]) if m in modules}
        for name, path in modules.items()
    }
    graphlib.TopologicalSorter(graph).prepare()

    def height(name):
        return LAYERS.index(name.split(".")[1]) if name.split(".")[1] in LAYERS else -1

    for name in graph.keys() - {"fastrec.__init__", "fastrec.__main__"}:
        assert all(height(used) <= height(name) for used in graph[name]), name


def test_type_checkers_see_every_public_name():
    assert {
        name.rpartition(".")[2] for name in imports(ROOT / "fastrec/__init__.py") if name.startswith("fastrec")
    } == set(fr.__all__) - {"MODELS"}
    assert all(getattr(fr, name) for name in fr.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    """Blocks run in order, in one folder. Named data sets are played by small synthetic ones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fr.datasets, "load", lambda name: fr.datasets.synthetic((150, 100, 4000)))
    monkeypatch.setattr(fr.datasets, "load_tags", lambda name: fr.datasets.synthetic_tags((150, 100, 4000)))
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "pycon":
            example = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
            assert not runner.run(example, clear_globs=False).failed
            names = example.globs
        elif language == "python":
            exec(block, names)
        for line in re.findall(r"(?m)^fastrec (.*)", block) if language == "sh" else ():
            assert main(shlex.split(line, comments=True)) == 0, line
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
