"""Whole processes"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

import fastrec as fr
from bench.race import Entrant, Race, on, peer, slow
from bench.workloads import Workload

_FIRST_EXAMPLE = """
import fastrec as fr
train, test = fr.split.random(fr.datasets.synthetic())
model = fr.LFM().fit(train)
model.recommend(1, n=3), fr.evaluate(model, test)
"""


def _python(*args: Any, folder: Path | None = None, **environment: str) -> str:
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # pip compiled the peers' sources, and would compile ours
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


COMMANDS = {
    "compare": "data.csv -m lfm --folds 5 --metric rmse",
    "tune": "data.csv -m lfm -g n_factors=8,32",
    "fit": "data.csv -m als -o als",
    "evaluate": "data.csv -m als",
    "recommend": "als -o ours.csv",
    "predict": "lfm data.csv -o ours.csv",
    "similar": "als -i {item}",
    "explain": "als -u {user} -i {item}",
    "update": "als new.csv -o updated",
    "rules": "data.csv --basket-column user --min-support 0.1 --max-len 2",
    "tags": "tags.csv -m populartags",
}
_RIVALS = {"compare": "Surprise", "tune": "Surprise", "rules": "pandas and pyfim", "tags": "pandas"}


def _race_command(race: Race, work: Workload, name: str, folder: Path, goal: float) -> None:
    for module in ("surprise", "implicit", "fim"):
        peer(module)
    if name in ("compare", "tune", "predict") and work.ratings.is_implicit:
        pytest.skip("this race needs ratings")
    if name in ("compare", "tune") and len(work.ratings) > 200_000:
        pytest.skip("Surprise takes minutes at this size")
    frame, script = work.ratings.to_frame()[["user", "item", "rating"]], Path(__file__).with_name("rival_commands.py")
    fr.write_table(frame, folder / "data.csv")
    fr.write_table(frame[:20], folder / "new.csv")
    fr.write_table(frame.assign(tag=frame["item"]), folder / "tags.csv")
    line = COMMANDS[name].format(**frame.astype(str).iloc[0]).split()
    if line[0] in ("als", "lfm"):
        (fr.ALS() if line[0] == "als" else fr.LFM(n_factors=64)).fit(frame).save(folder / line[0])
        _python(script, "fit", "data.csv", ".", folder=folder)
    ours = Entrant(lambda: _python("-m", "fastrec", name, *line, folder=folder))
    theirs = Entrant(lambda: _python(script, name, "tags.csv" if name == "tags" else "data.csv", ".", folder=folder))
    if name == "compare":
        ours, theirs = (
            ours._replace(quality=lambda text: float(text.splitlines()[-1].split()[1])),
            theirs._replace(quality=float),
        )
    race(f"fastrec {name}", ours, _RIVALS.get(name, "pandas and implicit"), theirs, "RMSE", goal)


@on("ml-100k", full=["fresh"])
@pytest.mark.parametrize("name", ["compare", slow("tune")])
def test_folds_from_the_command_line(race: Race, work: Workload, name: str, tmp_path: Path) -> None:
    _race_command(race, work, name, tmp_path, 4 if (name, work.name) == ("compare", "ml-100k") else 1)


@on("ml-1m", full=["fresh"])
@pytest.mark.full
@pytest.mark.parametrize("name", list(COMMANDS)[2:])
def test_other_commands(race: Race, work: Workload, name: str, tmp_path: Path) -> None:
    _race_command(race, work, name, tmp_path, 1)


@pytest.mark.full
@pytest.mark.parametrize(("line", "budget"), [("communities", 2), ("scale -m lfm", 10)])
def test_commands_without_a_peer(race: Race, line: str, budget: int) -> None:
    race.data = "synthetic:120x80x3000" if race.is_tiny else "synthetic:ml-100k"
    args = "-m", "fastrec", *line.split(), race.data
    _python(*args)
    assert race.against_budget(f"fastrec {args[2]}", lambda: _python(*args), budget)


@pytest.mark.parametrize(
    ("job", "args", "budget"),
    [("first example", ("-c", _FIRST_EXAMPLE), 15), ("fastrec compare", ("-m", "fastrec", "compare"), 60)],
    ids=["example", "compare"],
)
def test_compilation(race: Race, tmp_path: Path, job: str, args: tuple[str, ...], budget: int) -> None:
    """Every other benchmark leaves compilation out. Here the cache starts empty, except in a tiny run."""
    race.data = "built in"
    cache = {} if race.is_tiny else {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert race.against_budget(f"{job}, empty cache", lambda: _python(*args, **cache), budget) is not None
