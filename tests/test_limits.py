"""Work past a stated limit is refused before it starts, and work below it stays small."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

import fastrec as fr


def diagonal(n):
    return {"user": np.arange(n), "item": np.arange(n), "rating": np.arange(n) % 5}


def unpack_a_gigabyte(folder):
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(b"1,1,1\n" * 2**20) * 170)
    fr.read_ratings(folder / "bomb.csv.gz")


def overlap_windows(_):
    fr.Tags({**diagonal(20_000), "tag": np.arange(20_000), "time": 10**9}).baskets("1000D", "1D")


TOO_LARGE = {
    "EASE": (lambda _: fr.EASE().fit(diagonal(20_000)), "ItemKNN"),
    "factors": (lambda _: fr.ALS(n_factors=2048).fit(diagonal(20_000)), "n_factors"),
    "lists": (lambda _: fr.Popular().fit(diagonal(20_000)).recommend(n=10**6), "a part at a time"),
    "distances": (lambda _: fr.pairwise_euclidean(fr.Ratings(diagonal(20_000))), "nearest_neighbors"),
    "neighbours": (lambda _: fr.nearest_neighbors(fr.Ratings(diagonal(20_000)), 10**6), "n_neighbors"),
    "centres": (lambda _: fr.kmeans(fr.Ratings(diagonal(20_000)), 10_000), "n_clusters"),
    "links": (lambda _: fr.link_communities(diagonal(2_000_000)), "sample"),
    "synthetic": (lambda _: fr.datasets.synthetic("ml-32m"), "smaller shape"),
    "windows": (overlap_windows, "longer step"),
    "unpacking": (unpack_a_gigabyte, "a part of it"),
}


@pytest.mark.parametrize("job", TOO_LARGE)
def test_a_refusal_gives_the_size_and_a_way_out(job, monkeypatch, tmp_path):
    monkeypatch.setattr("fastrec._runtime.free_memory", lambda: 2e8)
    with pytest.raises(MemoryError, match=rf"needs [\d.,]+ GB, and 0\.2 GB is free.*{TOO_LARGE[job][1]}"):
        TOO_LARGE[job][0](tmp_path)


def test_limits_on_settings(planted):
    with pytest.raises(ValueError, match="from 1 to 2,048"):
        fr.LFM(n_factors=10**6).fit(planted[0])
    with pytest.raises(ValueError, match="10,000 combinations"):
        fr.tune(fr.LFM(), dict.fromkeys(["n_factors", "n_epochs", "random_state"], range(1, 1000)), planted[0])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_under_a_real_cap_on_memory():
    """The distances of these users would take 1.6 GB, which is more than the process may still map."""
    program = """
import resource, numpy as np, psutil, fastrec as fr
def run(n):
    crowd = fr.Ratings({"user": np.arange(n), "item": np.zeros(n, int), "rating": np.arange(n) % 5 + 1})
    for model in (fr.CluCCF(n_threads=2), fr.UserKNN(n_threads=2)):
        assert np.isfinite(model.fit(crowd).predict(crowd.users, 0)).all() and model.recommend().empty
    return crowd
run(500)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
crowd = run(20_000)
print("fitted")
fr.pairwise_euclidean(crowd)
"""
    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
    assert outcome.stdout == "fitted\n" and "nearest_neighbors" in outcome.stderr.splitlines()[-1]
