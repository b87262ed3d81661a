"""One user a call"""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench import workloads
from bench.experiments.study import Study
from fastrec.models.papers import by_name

_N_THREADS = 4


def _latencies(model: Any, users: list[Any], seconds: float, pause: float = 0.0) -> list[float]:
    found, end = [], time.perf_counter() + seconds
    for user in itertools.cycle(users):
        start = time.perf_counter()
        model.top(user)
        found.append(time.perf_counter() - start)
        if start > end:
            break
        if pause:
            time.sleep(pause)
    return found


def _while_updating(model: Any, data: Any, users: list[Any], seconds: float) -> list[float]:
    is_done, few = threading.Event(), data.to_frame()[:5]

    def update() -> None:
        while not is_done.is_set():
            model.partial_fit(few) if isinstance(model, fr.Blend | fr.LFM | fr.BayesianLFM | fr.ALS) else model.fit(
                data
            )

    with ThreadPoolExecutor(_N_THREADS + 1) as pool:
        updates = pool.submit(update)
        try:
            parts = list(
                pool.map(lambda first: _latencies(model, users[first::_N_THREADS], seconds, 0.001), range(_N_THREADS))
            )
        finally:
            is_done.set()
        updates.result()
    return [each for part in parts for each in part]


def run(study: Study) -> None:
    study.section(
        "Latency",
        f"Microseconds for `top(user)` with random users. *Busy* is {_N_THREADS} threads, each pausing a millisecond "
        "between calls, while another updates the model without rest: by `partial_fit` or else by `fit`. "
        "The first call after an update lays out what the model derives, and all threads share Python's lock.",
    )
    ratings, seconds = study.movielens("ml-1m"), 0.02 if study.is_tiny else 2
    tags = fr.datasets.synthetic_tags((120, 80, 3000)) if study.is_tiny else fr.datasets.load_tags("lastfm-2k")
    jobs = [
        (name, *(("Last.fm", tags) if isinstance(by_name(name), fr.TagModel) else ("ML-1M", ratings)))
        for name in fr.MODELS
    ]
    rows = []
    for name, label, data in jobs[2:5] if study.is_tiny else [*jobs, ("Blend", "Gowalla", workloads.LOGS["gowalla"]())]:
        model, users = by_name(name).fit(data), np.random.default_rng(0).permutation(data.users).tolist()
        _while_updating(model, data, users, 0)  # compiles
        alone, busy = _latencies(model, users, seconds / 2), _while_updating(model, data, users, seconds)
        rows.append(
            [name, label, *(round(1e6 * figure) for each in (alone, busy) for figure in np.percentile(each, [50, 99]))]
        )
    study.frame(
        pd.DataFrame(rows, columns=["model", "data", "median", "99th percentile", "busy: median", "busy: 99th"])
    )
