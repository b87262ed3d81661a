"""Other processes and other machines: forks, Ctrl-C and terminals."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import fastrec as fr
from fastrec_kernels.runtime import threads
from tests.processes import posix, python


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


def test_progress_shows_only_to_someone_watching(monkeypatch, capsys):
    from fastrec._runtime import progress

    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress("Working", 3, "steps") as advance:
            time.sleep(1.1 * is_terminal)
            advance(2)
        assert ("Working" in capsys.readouterr().err) == is_terminal


@posix
@pytest.mark.parametrize("obstacle", ["a cached property", "the compiler", "an import", "an update"])
def test_a_fork_while_another_thread_is_in_a_first_call(obstacle, tmp_path):
    (tmp_path / "slow_module.py").write_text("import __main__\n__main__.linger()\n")
    program = """
import os, signal, sys, threading, time, fastrec as fr
from numba.core.compiler_lock import global_compiler_lock
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.sparse.csr import Csr
parent, inside, obstacle = os.getpid(), threading.Event(), sys.argv[1]
def linger():
    if os.getpid() == parent and not inside.is_set():
        inside.set()
        time.sleep(0.5)
ratings = fr.datasets.synthetic((60, 40, 900))
knn, lfm = fr.ItemKNN().fit(ratings), fr.LFM().fit(ratings)
transposed, updated = Csr.transposed, fr.Ratings.updated
def call():
    if obstacle == "the compiler":
        with global_compiler_lock:
            linger()
    elif obstacle == "an import":
        imported("slow_module")
    elif obstacle == "an update":
        fr.Ratings.updated = lambda *both: linger() or updated(*both)
        lfm.partial_fit(ratings)
    else:
        Csr.transposed = lambda matrix: linger() or transposed(matrix)
    return len(knn.recommend(1)) + len(lfm.recommend(1))
threading.Thread(target=call).start()
assert inside.wait(60)
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(call())
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert python(program, obstacle, PYTHONPATH=str(tmp_path)).stdout == "20\n"


@pytest.mark.parametrize("first", ["", "lists()"], ids=["cold", "warm"])
def test_a_call_from_a_thread_that_outlives_the_main_one(first):
    program = f"""
import threading, fastrec as fr
ratings = fr.datasets.synthetic((2000, 500, 200_000))
def lists():
    return len(fr.LFM(n_epochs=2, n_threads=2).fit(ratings).recommend())
{first}
threading.Thread(target=lambda: threading.main_thread().join() or print(lists())).start()
"""
    assert python(program).stdout == "20000\n"


def test_a_sweep_finds_a_model_beside_the_script(tmp_path):
    (tmp_path / "my_models.py").write_text("import fastrec as fr\nclass Mine(fr.Popular):\n    pass\n")
    (tmp_path / "script.py").write_text(
        "import fastrec as fr, my_models\n"
        "print(*fr.scale(my_models.Mine(), fr.datasets.synthetic((60, 40, 900)), fractions=[1])['status'])\n"
    )
    assert python(tmp_path / "script.py").stdout == "ok\n"
