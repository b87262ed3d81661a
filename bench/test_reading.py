"""From a file or a frame to a matrix, against pandas."""

from pathlib import Path
from typing import Any

import pandas as pd
import pytest
import scipy.sparse

import fastrec as fr
from bench.race import Entrant, Race, slow
from bench.workloads import Workload


def _with_pandas(frame: pd.DataFrame) -> scipy.sparse.csr_matrix:
    users, items = (pd.factorize(frame.iloc[:, number])[0] for number in (0, 1))
    return scipy.sparse.csr_matrix((frame.iloc[:, 2].to_numpy("float32"), (users, items)))


def _as_published(work: Workload, order: str) -> pd.DataFrame:
    """MovieLens files list users in order; a log of events does not."""
    frame = work.ratings.to_frame().sample(frac=1, random_state=0)
    if (frame["rating"] % 1 == 0).all():
        frame = frame.astype({"rating": int})
    return frame.sort_values("user", kind="stable") if order == "by user" else frame


def _race(race: Race, job: str, ours: Any, theirs: Any, goal: float) -> None:
    counts = race(job, Entrant(ours, len), "pandas", Entrant(theirs, lambda matrix: matrix.nnz), "ratings", goal)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("order", "sep"), [("by user", ","), ("by user", "::"), slow("shuffled", "\t")])
def test_read_ratings(race: Race, work: Workload, tmp_path: Path, order: str, sep: str) -> None:
    if sep == "::" and work.ratings.user_ids.are_strings:
        pytest.skip("pandas' fast parser cannot split these ids at double colons")
    path, frame = tmp_path / "ratings.txt", _as_published(work, order)
    path.write_text(frame.to_csv(index=False, sep="\t").replace("\t", sep), encoding="utf-8")
    # Splitting at single colons and skipping the empty columns keeps pandas on its fast parser.
    options: Any = {"sep": ":", "usecols": range(0, 2 * frame.shape[1], 2)} if sep == "::" else {"sep": sep}
    job = f"file to Ratings, {order}, {sep!r}"
    _race(race, job, lambda: fr.read_ratings(path), lambda: _with_pandas(pd.read_csv(path, **options)), 2)


@pytest.mark.full
def test_ratings_from_a_frame(race: Race, work: Workload) -> None:
    frame = _as_published(work, "shuffled").iloc[:, :3]
    _race(race, "frame to Ratings", lambda: fr.Ratings(frame), lambda: _with_pandas(frame), 1)
