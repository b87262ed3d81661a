"""A real scheduler and two worker processes, on loopback."""

import os
import signal

import distributed
import joblib
import pytest
from distributed import Client, LocalCluster

import fastrec as fr
from fastrec.cli import main
from fastrec_kernels.runtime import threads


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def scores(results):
    return results.filter(regex="^(?!.*seconds)")


def test_the_same_numbers_as_a_local_run(client, planted):
    data, models, grid = planted[0], [fr.LFM(), fr.Popular()], {"n_factors": [2, 8]}
    model = fr.LFM().fit(data)
    local = scores(fr.compare(models, data, 3)), scores(fr.tune(fr.LFM(), grid, data).results), model.recommend()
    with joblib.parallel_config("dask"):
        remote = (
            scores(fr.compare(models, data, 3)),
            scores(fr.tune(fr.LFM(), grid, data).results),
            model.recommend(n_jobs=-1),
        )
    assert all(here.equals(there) for here, there in zip(local, remote, strict=True))


def test_a_worker_is_killed_midway(client, planted, tmp_path):
    here = os.getpid()

    class Doomed(fr.LFM):
        def _fit(self, ratings):
            with (tmp_path / "calls").open("a") as calls:
                print(os.getpid(), id(vars(type(self))["_fit"]), threads.available(), file=calls)
            if os.getpid() != here and len((tmp_path / "calls").read_text().splitlines()) > 2:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            super()._fit(ratings)

    with joblib.parallel_config("dask"):
        remote = fr.compare({"lfm": Doomed()}, planted[0], 8)
    assert (tmp_path / "killed").exists() and scores(remote).equals(
        scores(fr.compare({"lfm": fr.LFM()}, planted[0], 8))
    )
    calls = {tuple(line.split()) for line in (tmp_path / "calls").read_text().splitlines()}
    assert len(calls) == len({pid for pid, _, _ in calls}), "a worker unpacked the data more than once"
    assert {n_threads for _, _, n_threads in calls} == {"1"}


def test_the_command_line(client, capsys):
    command = ["compare", "synthetic:60x50x900", "-m", "lfm", "--metric", "rmse"]
    assert main(command) == main([*command, "--scheduler", client.scheduler.address]) == 0
    local, remote = (line.split()[1] for line in capsys.readouterr().out.splitlines() if "lfm" in line)
    assert local == remote


@pytest.mark.parametrize("metric", ["cosine", "euclidean", lambda pairs: pairs.overlap / pairs.other_degree])
def test_nearest_neighbors(client, metric):
    ratings = fr.datasets.synthetic((1500, 200, 30_000))
    local = fr.nearest_neighbors(ratings, 5, metric)
    with joblib.parallel_config("dask"), distributed.get_task_stream(client) as tasks:
        remote = fr.nearest_neighbors(ratings, 5, metric, n_jobs=-1)
    assert (local != remote).nnz == 0 and remote.nnz == 7500 and tasks.data
