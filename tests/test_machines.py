"""Other processes and other machines: forks, Ctrl-C, caches and terminals."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import fastrec as fr
import fastrec_kernels
from fastrec_kernels.runtime import threads

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def python(program, **environment):
    outcome = subprocess.run(
        [sys.executable, "-P", "-c", program], env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert outcome.returncode == 0, outcome.stderr
    return outcome


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from fastrec.cli import main; main(['--help']); main(['compare', '--help']); print(*sys.modules)"
    )
    assert not {"numba", "pandas", "numpy"} & set(python(program).stdout.split())


@posix
def test_a_forked_child_has_working_threads():
    program = """
import os, fastrec as fr
ratings = fr.datasets.synthetic((2000, 500, 200_000))
def lists():
    return fr.LFM(n_epochs=2, n_threads=2).fit(ratings).recommend()
expected = lists()
if not (child := os.fork()):
    os._exit(0 if lists().equals(expected) and __import__("threading").active_count() > 1 else 1)
print(os.waitpid(child, 0)[1])
"""
    outcome = python(program)
    assert outcome.stdout.strip() == "0" and "Fitting" not in outcome.stderr


@pytest.fixture(scope="module")
def large():
    return fr.datasets.synthetic((40_000, 4_000, 3_000_000))


def dense_baskets(n):
    return np.random.default_rng(0).random((n, 300)) < 0.5


LONG_JOBS = {
    "sgd": lambda data: fr.LFM(n_epochs=len(data) // 10).fit(data),
    "als": lambda data: fr.ALS(n_epochs=len(data) // 100).fit(data),
    "top-n": lambda data: fr.published("CluC-CF", alpha=1).fit(data.sample(users=0.2)).recommend(),
    "neighbours": lambda data: fr.nearest_neighbors(data, metric="pearson"),
    "max-min": lambda data: fr.CluCCF(alpha=0).fit(data),
    "k-means": lambda data: fr.kmeans(data, data.n_users // 20),
    "links": fr.link_communities,
    "itemsets": lambda data: fr.frequent_itemsets(
        dense_baskets(data.n_users), min_support=0.05, max_len=2 + 3 * (len(data) > 10**6)
    ),
}


@posix
@pytest.mark.parametrize("job", LONG_JOBS)
def test_ctrl_c_stops_a_long_job_and_its_threads(job, large, planted):
    """Each job would run for many seconds more; the limits are far from both that and the usual answer."""
    LONG_JOBS[job](planted[0])  # compile first
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    previous, start = signal.signal(signal.SIGINT, signal.default_int_handler), time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_JOBS[job](large)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 15
    assert threads.spread(lambda a, b: a, 3) == [0, 1, 2]


@pytest.fixture
def kernels(tmp_path):
    """A copy of the kernels' package, with a tiny kernel that inlines a helper from another file."""
    folder = tmp_path / "fastrec_kernels"
    shutil.copytree(Path(fastrec_kernels.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "inner.py").write_text("from .jit import kernel\n@kernel(inline=True)\ndef inner():\n    return 1\n")
    (folder / "outer.py").write_text(
        "from .jit import kernel\nfrom .inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    return folder


CALL = """
import logging
logging.basicConfig()
logging.getLogger('fastrec').setLevel('INFO')
from fastrec_kernels.outer import outer
print(outer())
"""


def test_the_cache_is_used_and_follows_helpers(kernels):
    environment = {"PYTHONPATH": str(kernels.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    cold, warm = python(CALL, **environment), python(CALL, **environment)
    assert "Compiling" in cold.stderr and not warm.stderr and cold.stdout == warm.stdout == "1\n"
    (kernels / "inner.py").write_text((kernels / "inner.py").read_text().replace("1", "2"))
    assert python(CALL, **environment).stdout == "2\n"


def test_an_install_with_no_writable_cache(kernels):
    (blocked := kernels / "__pycache__").write_text("A file where a folder should go stops even root.")
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "below"))
    assert python(CALL, PYTHONPATH=str(kernels.parent), **nowhere).stdout == "1\n"


def test_progress_shows_only_to_someone_watching(monkeypatch, capsys):
    from fastrec._runtime import progress

    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress("Working", 3, "steps") as advance:
            time.sleep(1.1 * is_terminal)
            advance(2)
        assert ("Working" in capsys.readouterr().err) == is_terminal
