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
from fastrec.core import registry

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


def library_modules():
    paths = [*(ROOT / "fastrec").rglob("*.py")]
    return {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}


def import_graph():
    """A name that is no module comes from the module before its last dot, which may be the root."""
    modules = library_modules()
    graph = {
        name: {used if used in modules else used.rpartition(".")[0] for used in imports(path)} & modules.keys()
        for name, path in modules.items()
    }
    graph["fastrec"] |= {f"fastrec.{home or name}" for name, home in registry.HOMES.items()}  # its lazy exports
    return graph


def test_imports_point_one_way_and_never_to_the_root():
    graph = import_graph()
    graphlib.TopologicalSorter(graph).prepare()

    def height(name):
        return LAYERS.index(name.split(".")[1]) if name.split(".")[1] in LAYERS else -1

    for name in graph.keys() - {"fastrec", "fastrec.__main__"}:
        assert "fastrec" not in graph[name] and all(height(used) <= height(name) for used in graph[name]), name


@pytest.mark.parametrize("name", fr.MODELS)
def test_a_model_is_at_most_two_classes_below_its_base(name):
    classes = getattr(fr, name).__mro__
    assert classes.index(fr.Model if fr.Model in classes else fr.TagModel) <= 2


def test_only_the_core_touches_a_models_private_members():
    def private(classes):
        return {name for cls in classes for name in vars(cls) if re.fullmatch(r"_[a-z_]*[a-z]", name)}

    classes = {cls for name in fr.MODELS for cls in getattr(fr, name).__mro__}
    in_core = private(cls for cls in classes if cls.__module__.startswith("fastrec.core"))
    hooks = private(cls for cls in classes if cls.__module__.startswith("fastrec.models")) & in_core
    for path in {*library_modules().values(), *(ROOT / "bench").rglob("*.py")}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if "core" not in path.parts else ():
            if isinstance(node, ast.Attribute) and node.attr in private(classes):
                is_own = ast.unparse(node.value) in ("self", "super()")
                assert is_own and (node.attr not in in_core - hooks or "models" not in path.parts), (path, node.attr)


def test_every_public_name_resolves():
    assert all(getattr(fr, name) for name in fr.__all__) and {"LFM", "split", "load"} <= set(dir(fr))
    assert not hasattr(fr, "Lfm")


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
