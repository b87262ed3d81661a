"""Whole processes: from the command line with a warm cache, and a first run that compiles."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from bench.race import Entrant, Race, peer
from bench.workloads import Workload

_SURPRISE = """
import sys
from surprise import SVD, Dataset, Reader
from surprise.model_selection import cross_validate
data = Dataset.load_from_file(sys.argv[1], Reader(sep="\\t", rating_scale=(float(sys.argv[2]), float(sys.argv[3]))))
print(cross_validate(SVD(), data, cv=5)["test_rmse"].mean())
"""
_FIRST_EXAMPLE = """
import fastrec as fr
train, test = fr.split.random(fr.datasets.synthetic())
model = fr.LFM().fit(train)
model.recommend(1, n=3), fr.evaluate(model, test)
"""


def _python(*args: Any, **environment: str) -> str:
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout


def test_five_folds_from_the_command_line(race: Race, work: Workload, tmp_path: Path) -> None:
    peer("scikit-surprise", "surprise")
    if len(work.ratings) > 200_000:
        pytest.skip("Surprise takes minutes at this size")
    path, frame = tmp_path / "u.data", work.ratings.to_frame()
    frame.to_csv(path, sep="\t", header=False, index=False, float_format="%g")
    ours = Entrant(
        lambda: _python("-m", "fastrec", "compare", path, "--model", "lfm", "--folds", 5),
        lambda printed: float(printed.splitlines()[-1].split()[1]),
    )
    theirs = Entrant(lambda: _python("-c", _SURPRISE, path, frame["rating"].min(), frame["rating"].max()), float)
    race("whole process, 5 folds", ours, "surprise", theirs, "RMSE", 5 if work.name == "ml-100k" else 1)


@pytest.mark.parametrize(
    ("job", "args", "budget"),
    [("first example", ("-c", _FIRST_EXAMPLE), 15), ("fastrec compare", ("-m", "fastrec", "compare"), 60)],
    ids=["example", "compare"],
)
def test_compilation(race: Race, tmp_path: Path, job: str, args: tuple[str, ...], budget: int) -> None:
    """Every other benchmark leaves compilation out. Here the cache starts empty, except in a tiny run."""
    cache = {} if race.is_tiny else {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert race.against_budget(f"{job}, empty cache", lambda: _python(*args, **cache), budget) is not None
