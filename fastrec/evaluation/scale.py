"""How time and memory grow with the data. Each point is measured in a process of its own, under caps."""

import contextlib
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import psutil

from fastrec._checks import Count, Positive, Share, check, checked
from fastrec._files import PathLike, replacing, require_writable
from fastrec._runtime import free_memory, progress
from fastrec.evaluation.compare import named_models
from fastrec.evaluation.intervals import Interval, of_mean, of_slope
from fastrec.split import random
from fastrec_kernels.runtime.threads import available

MEASURES = ("fit_seconds", "predict_seconds", "recommend_seconds", "peak_gb")
_COLUMNS = (
    "model",
    "data",
    "threads",
    "ratings",
    "users",
    "items",
    "co_rating_pairs",
    *MEASURES,
    "status",
    "note",
    "family",
)
_HELD_OUT = 0.01
_POLL_SECONDS = 0.01
_SETUP_SECONDS = 300  # for loading and compiling, which the time cap does not count


def _measure(folder: Path, model: Any, with_lists: bool, max_seconds: float, max_gb: float) -> dict[str, Any]:
    """Run one point, and watch it. The child reports into a file as it goes, so a killed one leaves its figures."""
    report, job = folder / "report.json", folder / "job"
    job.write_bytes(cloudpickle.dumps((model, with_lists)))
    report.write_text("{}")
    # The child must find a model's module wherever this process did, such as beside the script.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}
    with (folder / "errors.txt").open("w+") as errors:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "fastrec.evaluation.scale_point", str(folder)], stderr=errors, env=environment
        )
        status, peak, deadline, started = "ok", 0.0, time.monotonic() + _SETUP_SECONDS, False
        try:
            while status == "ok" and child.poll() is None:
                if not started and (started := report.stat().st_size > 2):
                    deadline = time.monotonic() + max_seconds
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, psutil.Process(child.pid).memory_info().rss / 1e9)
                status = "memory cap" if peak > max_gb else "time cap" if time.monotonic() > deadline else "ok"
                time.sleep(_POLL_SECONDS)
        finally:
            child.kill()
            child.wait()
        errors.seek(0)
        failure = "".join(errors.read().strip().splitlines()[-1:])
    row = {"status": status, "peak_gb": peak, **json.loads(report.read_text())}
    return row | ({"status": "failed", "note": failure} if status == "ok" and child.returncode else {})


def _with_held_out(data: Any) -> tuple[Any, pd.DataFrame | None]:
    if data.is_implicit or len(data) < 1 / _HELD_OUT:
        return data, None
    train, test = random(data, _HELD_OUT)
    return train, test.to_frame()[["user", "item"]]


def _family(model: Any) -> str:
    """The folder of models that it is in."""
    path = type(model).__module__.split(".")
    return path[2] if path[:2] == ["fastrec", "models"] else "own"


def _read_journal(path: PathLike | None) -> dict[str, dict[str, Any]]:
    if path is None or not require_writable(path).exists():
        return {}
    try:
        return dict(json.loads(require_writable(path).read_bytes())["points"])
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} exists, and is not the file of an earlier sweep; choose another name") from None


@checked
def sweep(
    models: Any,
    sources: Mapping[str, Callable[[], Any]],
    *,
    n_threads: Sequence[int | None] = (None,),
    max_seconds: Positive = 600,
    max_gb: Positive | None = None,
    resume: Any = None,
    lists: bool = True,
) -> pd.DataFrame:
    """Measure every model on every source of data, and at every thread count."""
    named, journal, rows = named_models(models), _read_journal(resume), []
    for count in n_threads:
        check("n_threads", count, Count | None)
    points = [(name, count or available()) for name in named for count in n_threads]
    with tempfile.TemporaryDirectory() as scratch, progress("Scaling", len(sources) * len(points), "points") as advance:
        for label, source in sources.items():
            data = source()
            with Path(scratch, "data").open("wb") as file:
                pickle.dump(_with_held_out(data), file, pickle.HIGHEST_PROTOCOL)
            pairs = int(np.square(data.matrix.degrees).sum() + np.square(data.matrix.column_degrees).sum())
            sizes = {"ratings": len(data), "users": data.n_users, "items": data.n_items, "co_rating_pairs": pairs}
            digest = hashlib.sha256(data.matrix.indices).hexdigest()[:16]
            del data
            for name, count in points:
                key = repr((named[name], count, label, digest, float(max_seconds), max_gb, lists))
                if key not in journal:
                    model = named[name].clone()
                    model.n_threads = count
                    journal[key] = _measure(Path(scratch), model, lists, max_seconds, max_gb or free_memory() / 1e9)
                    if resume is not None:
                        with replacing(resume) as file:
                            file.write(json.dumps({"points": journal}, indent=1).encode())
                point = {"model": name, "data": label, "threads": count, "note": "", "family": _family(named[name])}
                rows.append({**point, **sizes, **journal[key]})
                advance(1)
    return pd.DataFrame(rows, columns=_COLUMNS)


def scale(
    models: Any, data: Any, *, fractions: Sequence[float] = (0.125, 0.25, 0.5, 1.0), **options: Any
) -> pd.DataFrame:
    """Time ``fit``, ``predict`` for a held-out 1% and ``recommend`` for everyone, on random fractions of the users.

    Peak memory is measured too, and ``lists=False`` leaves out ``recommend``.
    The frame has a row for each model, fraction and count in ``n_threads``. A point that is refused, or that
    passes ``max_seconds`` or ``max_gb``, says so in ``status``. With ``resume``, a file's name, an
    interrupted sweep goes on where it stopped.
    """
    data = next(iter(named_models(models).values())).as_data(data)
    for fraction in fractions:
        check("fraction", fraction, Share)
    sources = {f"{f:.4g} of users": partial(data.sample, users=None if f == 1 else f) for f in sorted(fractions)}
    results = sweep(models, sources, **options)
    split = "random users, of whose ratings a random 1% is predicted"
    results.attrs["setting"] = {"data": repr(data), "split": split, "list length": "10", "seed": "0"}
    return results


def growth(results: pd.DataFrame, against: str = "ratings") -> pd.DataFrame:
    """For each model and thread count, the slope of each measure against a size, on log-log axes."""

    def slope(points: pd.DataFrame, measure: str) -> Interval:
        points = points[(points[measure] > 0) & ((points["status"] == "ok") | (measure != "peak_gb"))]
        sizes, values = np.log(points[[against, measure]].to_numpy(float)).T
        return of_slope(sizes, values) if len(set(sizes)) > 1 else of_mean([])

    rows = [
        {
            "model": model,
            "threads": count,
            **{name.split("_")[0]: slope(points, name) for name in MEASURES if name in points},
        }
        for (model, count), points in results.groupby(["model", "threads"], sort=False)
    ]
    return pd.DataFrame(rows).rename(columns={"peak": "memory"})


def exponents(results: pd.DataFrame, against: str = "ratings") -> pd.DataFrame:
    """``growth`` without its intervals."""
    slopes = growth(results, against)
    return slopes.assign(**{name: slopes[name].str[0] for name in slopes.columns[2:]})
