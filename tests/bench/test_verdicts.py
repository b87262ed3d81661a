"""The benchmarks' judgements and tables. Nothing here is timed."""

import json

import numpy as np
import pandas as pd
import pytest

from bench import report, workloads
from bench.verdicts import Finding, exactly, least_of
from fastrec.evaluation.intervals import Interval, of_mean


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        (Interval(2.1, 2.05, 2.2), "holds"),
        (Interval(2.1, 1.9, 2.3), "inconclusive"),
        (Interval(2.9, 2.7, 3.1), "inconclusive"),
        (Interval(1.5, 1.1, 1.9), "fails"),
        (Interval(4, 3.5, 4.5), "fails"),
        (exactly(2), "fails"),
        (of_mean([2.5]), "inconclusive"),
        (least_of([Interval(2.5, 2.4, 2.6), Interval(2.6, 1.0, 4.0)]), "inconclusive"),
    ],
)
def test_a_verdict_follows_from_the_whole_interval(interval, verdict):
    assert Finding(interval, 2, 3).verdict == verdict


def race(job, data, rival, ratio, **more):
    figures = {"seconds": 1.0, "ratio": ratio, "low": ratio - 0.5, "high": ratio + 0.5, "goal": 2.0, "ours": np.nan}
    empty = dict.fromkeys(["measure", "theirs", "verdict", "mean goal"])
    return {"group": "Fitting", "run": "2025", "job": job, "data": data, "rival": rival, **figures, **empty, **more}


def test_a_job_has_one_row_against_its_fastest_rival():
    races = [race("a", "shop", "slow", 1.5), race("a", "ml-1m", "slow", 9), race("a", "ml-1m", "quick", 3)]
    races += [race("b", name, "quick", ratio, **{"mean goal": 5}) for name, ratio in (("x", 2), ("y", 8))]
    first, second = report.summary(pd.DataFrame(races)).splitlines()[-2:]
    assert first == "| a | ml-1m | 1 | quick | 3.0x (2.5-3.5) | 2x | shop 1.50x! |"
    assert "| 4.0x (" in second and "5x MISSED" in second


def test_a_report_sets_a_run_beside_the_saved_ones(tmp_path):
    claim = {"group": "Claims", "verdict": "fails: 1.1"}
    saved = [{"extra_info": race("a", "<b>", "x", 7, **claim, run="2024")}, {"extra_info": {}}]
    (tmp_path / "0001.json").write_text(json.dumps({"benchmarks": saved}))
    now = pd.DataFrame([race("a", "<b>", "x", 3, **claim | {"verdict": "holds: 0.3"})])
    report.write_report(now, report.saved_runs(tmp_path), tmp_path / "page.md", {})
    assert r"| a | \<b\> | x | 7.0x (6.5-7.5) fails | 3.0x (2.5-3.5) holds |" in (tmp_path / "page.md").read_text()


def test_fresh_inputs_follow_the_seed():
    one, other = (workloads.load(workloads.expanded("fresh", seed)[0]).ratings for seed in (1, 2))
    assert one.n_users != other.n_users and workloads.expanded("fresh", None) == []
