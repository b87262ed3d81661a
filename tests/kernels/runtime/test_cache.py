"""The kernel cache, in a copy of the package with a tiny kernel that inlines a helper from another folder."""

import shutil
from pathlib import Path

import pytest

import fastrec_kernels
from tests.processes import posix, python

CALL = """
import logging
logging.basicConfig()
logging.getLogger('fastrec').setLevel('INFO')
from fastrec_kernels.ranking.outer import outer
print(outer())
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "site" / "fastrec_kernels"
    shutil.copytree(Path(fastrec_kernels.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    write_helper(folder, 1)
    (folder / "ranking" / "outer.py").write_text(
        "from ..runtime.jit import kernel\nfrom ..sparse import inner\n"
        "@kernel\ndef outer():\n    return inner.inner()\n"
    )
    return folder


def write_helper(package, answer):
    source = f"from ..runtime.jit import kernel\n@kernel(inline=True)\ndef inner():\n    return {answer}\n"
    (package / "sparse" / "inner.py").write_text(source)


def call(package, before="", **environment):
    """The kernel's answer, and whether it was compiled."""
    folders = {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(package.parents[1] / "cache")}
    outcome = python(before + CALL, PYTHONDONTWRITEBYTECODE="1", **folders | environment)
    return int(outcome.stdout), "Compiling" in outcome.stderr


def cached(package):
    return list(package.parents[1].rglob("*.nbc"))


@posix
def test_a_changed_helper_is_followed_even_after_a_failed_write(package):
    assert [call(package), call(package)] == [(1, True), (1, False)]
    write_helper(package, 2)
    assert [call(package, FULL_DISK), call(package), call(package)] == [(2, True), (2, True), (2, False)]
    assert len(cached(package)) == 1 and not list(package.parents[1].rglob("*.partial"))


def test_a_damaged_file_is_a_miss(package):
    call(package)
    (path,) = cached(package)
    whole = path.read_bytes()
    for content in (b"", whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]):
        path.write_bytes(content)
        assert call(package) == (1, True)


def test_sources_that_change_under_a_running_process_are_not_cached(package):
    helper = str(package / "sparse" / "inner.py")
    edit = f"import fastrec_kernels.runtime.jit\nopen({helper!r}, 'a').write('# edited')\n"
    assert call(package, edit) == (1, True) and not cached(package)


def test_an_install_with_no_writable_cache(package):
    (blocked := package / "ranking" / "__pycache__").write_text("A file where a folder should go stops even root.")
    assert call(package, **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "below")))[0] == 1


def test_from_a_zip(package, tmp_path):
    import fastrec

    shutil.copytree(
        Path(fastrec.__file__).parent, package.with_name("fastrec"), ignore=shutil.ignore_patterns("__pycache__")
    )
    found = []
    for answer in (1, 1, 2):
        if answer == 2 or not found:
            write_helper(package, answer)
            archive = shutil.make_archive(tmp_path / "app", "zip", package.parent)
        before = "import fastrec\nassert '.zip' in fastrec.__file__ and 'LFM' in fastrec.MODELS\n"
        found.append(call(package, before, PYTHONPATH=archive, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)))
    assert found == [(1, True), (1, False), (2, True)]


def test_a_cached_kernel_that_needs_numbas_runtime_starts_it(package):
    source = "import numba, numpy\nfrom ..runtime.cache import attach_cache\n"
    source += "@numba.njit\ndef outer():\n    return len(numpy.ones(3))\nattach_cache(outer)\n"
    (package / "ranking" / "outer.py").write_text(source)
    assert call(package)[0] == 3 and cached(package) and call(package) == (3, False)
