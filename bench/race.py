"""Ours against a peer, in turns, with both answers measured."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

_SETTLE_SECONDS = 0.12  # OpenMP's and BLAS's idle threads spin about this long after a job
_QUICK_SECONDS = 0.05
_BUDGET_SECONDS = 2.0


class Entrant(NamedTuple):
    """The call to time, and a figure of merit for what it returns."""

    run: Callable[[], Any]
    quality: Callable[[Any], float]


def _once(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def peer(name: str, module: str | None = None) -> Any:
    return pytest.importorskip(module or name, reason=f"the peer {name} is missing; pip install '.[bench]'")


def slow(*values: Any) -> Any:
    """A case that only ``--full`` runs."""
    return pytest.param(*values, marks=pytest.mark.full)


class Race:
    """pytest-benchmark times ours. The rival runs in each round's set-up, so both meet the same noise."""

    def __init__(self, benchmark: Any, data: str, is_tiny: bool) -> None:
        self.benchmark, self.data, self.is_tiny = benchmark, data, is_tiny

    def __call__(
        self, job: str, ours: Entrant, rival_name: str, rival: Entrant, measure: str, goal: float | None = 2.0
    ) -> tuple[float, float]:
        """Returns both qualities. The first call of each, which compiles and warms, is not counted."""
        our_quality = float(ours.quality(ours.run()))
        result, rival_first = _once(rival.run)
        rival_quality, rival_seconds = float(rival.quality(result)), []
        del result
        our_first = _once(ours.run)[1]

        def settle(call: Callable[[], Any], seconds: float) -> None:
            time.sleep(0 if self.is_tiny else _SETTLE_SECONDS)
            if seconds < _QUICK_SECONDS:
                call()  # wake the cores and fill the caches, for either side alike

        def take_rivals_turn() -> None:
            settle(rival.run, rival_first)
            # A rival that takes this long has nothing left to warm, and its one run stands.
            rival_seconds.append(rival_first if rival_first > 3 else _once(rival.run)[1])
            settle(ours.run, our_first)

        rounds = 1 if self.is_tiny else int(min(7, max(3, _BUDGET_SECONDS / (our_first + rival_first))))
        self.benchmark.group = f"{job} on {self.data}"
        self.benchmark.pedantic(lambda: ours.run() is None, setup=take_rivals_turn, rounds=rounds)
        goal = min(goal, 1) if goal and self.data.startswith("odd:") else goal
        qualities = {"goal": goal, "measure": measure, "ours": our_quality, "rival's": rival_quality}
        self._record(job, rival_name, statistics.median(rival_seconds), qualities)
        return our_quality, rival_quality

    def against_budget(self, job: str, call: Callable[[], Any], seconds: float) -> Any:
        """Time one call, which has a number of seconds to beat and no rival."""
        self.benchmark.group = job
        result = self.benchmark.pedantic(call, rounds=1)
        self._record(job, "its budget", seconds, {"goal": 1})
        return result

    def _record(self, job: str, rival: str, theirs: float, more: dict[str, Any]) -> None:
        if self.benchmark.stats:
            ours = self.benchmark.stats.stats.median
            times = {"ours (s)": ours, "rival": rival, "rival (s)": theirs, "ratio": theirs / ours}
            self.benchmark.extra_info.update({"job": job, "data": self.data, **times, **more})
