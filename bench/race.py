"""Ours against a peer, in turns, with both answers measured."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest

from bench.verdicts import SHORTEST_SECONDS, Finding
from fastrec.evaluation.intervals import of_ratio

_SETTLE_SECONDS = 0.12  # OpenMP's and BLAS's idle threads spin about this long after a job
_QUICK_SECONDS = 0.05
_BUDGET_SECONDS = 2.0

on = pytest.mark.on
USUAL = on("ml-1m", "gowalla", full=["ml-100k", "online-retail", "fresh"])


class Entrant(NamedTuple):
    """The call to time, and a figure of merit for what it returns."""

    run: Callable[[], Any]
    quality: Callable[[Any], float] = lambda _: np.nan


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def peer(name: str, module: str | None = None) -> Any:
    extra = "lenskit" if name.lower() == "lenskit" else "bench"
    return pytest.importorskip(module or name, reason=f"the peer {name} is missing; pip install '.[{extra}]'")


def slow(*values: Any) -> Any:
    """A case that only ``--full`` runs."""
    return pytest.param(*values, marks=pytest.mark.full)


class Race:
    """pytest-benchmark times ours. The rival runs in each round's set-up, so both meet the same noise."""

    def __init__(self, benchmark: Any, data: str, is_tiny: bool) -> None:
        self.benchmark, self.data, self.is_tiny = benchmark, data, is_tiny
        self.rival_seconds: list[float] = []

    def __call__(
        self, job: str, ours: Entrant, rival_name: str, rival: Entrant, measure: str = "", goal: float | None = 2.0
    ) -> tuple[float, float]:
        """Returns both qualities. The first call of each, which compiles and warms, is never counted."""
        our_quality = float(ours.quality(ours.run()))
        result, rival_first = once(rival.run)
        rival_quality = float(rival.quality(result))
        del result
        our_first = 0.0 if self.is_tiny else once(ours.run)[1]

        def settle(call: Callable[[], Any], seconds: float) -> None:
            if not self.is_tiny:
                time.sleep(_SETTLE_SECONDS * (max(our_first, rival_first) > 0.002))
                for _ in range(seconds < _QUICK_SECONDS):
                    call()  # wake the cores and fill the caches, for either side alike

        def take_rivals_turn() -> None:
            settle(rival.run, rival_first)
            self.rival_seconds.append(once(rival.run)[1])
            settle(ours.run, our_first)

        rounds = 1 if self.is_tiny else int(min(5, max(3, _BUDGET_SECONDS / (our_first + rival_first))))
        self.benchmark.group = f"{job} on {self.data}"
        self.benchmark.pedantic(lambda: ours.run() is None, setup=take_rivals_turn, rounds=rounds)
        goal = min(goal, 1) if goal and self.data.startswith(("fresh", "awkward")) else goal
        self._record(job, rival_name, goal=goal, measure=measure, ours=our_quality, theirs=rival_quality)
        return our_quality, rival_quality

    def against_budget(self, job: str, call: Callable[[], Any], seconds: float) -> Any:
        """Time one call, which has a number of seconds to beat and no rival."""
        self.benchmark.group, self.rival_seconds = job, [seconds]
        result = self.benchmark.pedantic(call, rounds=1)
        self._record(job, f"a budget of {seconds:g} s", goal=1)
        return result

    def _ratios(self) -> np.ndarray:
        return np.divide(self.rival_seconds, self.benchmark.stats.stats.data)

    def _record(self, job: str, rival: str, **more: Any) -> None:
        if self.benchmark.stats:
            ours, ratios = self.benchmark.stats.stats.median, self._ratios()
            ratio = {"ratio": np.median(self.rival_seconds) / ours, "low": ratios.min(), "high": ratios.max()}
            self.benchmark.extra_info.update(dict.fromkeys(["measure", "ours", "theirs", "verdict", "mean goal"]))
            self.benchmark.extra_info.update(job=job, data=self.data, seconds=ours, rival=rival, **ratio, **more)

    def judge(self, low: float, high: float) -> None:
        """Add the verdict on a claim that our time over the rival's lies in this range."""
        if info := self.benchmark.extra_info:
            finding = Finding(of_ratio(1 / self._ratios()), low, high, ".2f", " times its time")
            is_long = min(info["seconds"], *self.rival_seconds) >= SHORTEST_SECONDS
            info["verdict"] = str(finding) if is_long else "inconclusive: the runs are too short"

    def aim_in_the_mean(self, goal: float) -> None:
        """Set a goal for the job's geometric mean over its inputs."""
        if self.benchmark.extra_info:
            self.benchmark.extra_info["mean goal"] = goal
