"""Itemsets, rules and communities"""

import functools
from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastrec as fr
from bench import peers, workloads
from bench.race import Entrant, Race, on, peer, slow
from bench.workloads import Workload
from fastrec.data.ratings import to_scipy

SUPPORTS = {"retail": 0.0002, "mushroom": 0.1, "chess": 0.6, "ml-100k": 0.05, "ml-1m": 0.05}


@functools.lru_cache(maxsize=1)
def _read(name: str) -> list[list[int]]:
    if name in ("retail", "mushroom", "chess"):
        return list(fr.read_baskets(workloads.extra_file(f"fimi/{name}.dat")))
    ratings = workloads.load(name).ratings
    return list(fr.Baskets(ratings.select(ratings.matrix.values >= 4)))


def _baskets(race: Race, name: str) -> tuple[list[list[int]], float]:
    """Python lists, which every miner here has to convert, and the support to mine them at."""
    race.data = f"{name} at {100 * SUPPORTS[name]:g}%"
    try:
        return (_read(workloads.TINY), 0.15) if race.is_tiny else (_read(name), SUPPORTS[name])
    except OSError as error:
        pytest.skip(str(error))


def _one_hot(baskets: list[list[int]]) -> pd.DataFrame:
    matrix = to_scipy(fr.Baskets(baskets).by_item.with_ones()).T
    return pd.DataFrame(matrix.astype(bool).toarray())


@pytest.mark.parametrize("rival", ["pyfim", "rusket"])
@pytest.mark.parametrize("name", SUPPORTS)
def test_itemsets(race: Race, name: str, rival: str) -> None:
    baskets, support = _baskets(race, name)
    count = fr.frequent_itemsets(baskets, min_support=support).min_count
    if rival == "pyfim":
        fim, given = peer("pyfim", "fim"), baskets
        # Its fastest mode, which only counts the sets. It drops those made only of items in every basket.
        theirs = Entrant(lambda: fim.fpgrowth(baskets, supp=-count, report="#"), lambda sizes: sum(sizes.values()))
    else:
        rusket = peer("rusket")
        given = scipy.sparse.csr_matrix(to_scipy(fr.Baskets(baskets).by_item.with_ones()).T)
        theirs = Entrant(
            lambda: rusket.fpgrowth(given, min_support=(count - 0.5) / len(baskets), use_colnames=False), len
        )
    ours = Entrant(lambda: fr.frequent_itemsets(given, min_count=count), len)
    counts = race("frequent itemsets", ours, rival, theirs, "sets", 1)
    assert 0 <= counts[0] - counts[1] <= 1
    race.aim_in_the_mean(2)


@pytest.mark.parametrize("rival", ["fpgrowth", slow("eclat")])
@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("name", SUPPORTS)
def test_condensed_itemsets(race: Race, name: str, kind: Any, rival: str) -> None:
    (baskets, support), mine = _baskets(race, name), getattr(peer("pyfim", "fim"), rival)
    count = fr.frequent_itemsets(baskets, min_support=support, max_len=1).min_count
    ours = Entrant(lambda: fr.frequent_itemsets(baskets, min_count=count, kind=kind), len)
    theirs = Entrant(lambda: mine(baskets, target=kind[0], supp=-count, report="#"), lambda sizes: sum(sizes.values()))
    counts = race(f"{kind} itemsets", ours, f"pyfim's {rival}", theirs, "sets", 1)
    assert 0 <= counts[0] - counts[1] <= 1
    race.aim_in_the_mean(2)


@pytest.mark.parametrize("name", [slow(name) for name in SUPPORTS])
def test_itemsets_as_tuples(race: Race, name: str) -> None:
    (baskets, support), fim = _baskets(race, name), peer("pyfim", "fim")
    count = fr.frequent_itemsets(baskets, min_support=support).min_count
    ours = Entrant(lambda: fr.frequent_itemsets(baskets, min_count=count).to_frame(), len)
    theirs = Entrant(lambda: pd.DataFrame(fim.fpgrowth(baskets, supp=-count)), len)
    race("frequent itemsets, to a frame", ours, "pyfim", theirs, "sets", 1)
    race.aim_in_the_mean(2)


def test_rules(race: Race) -> None:
    (baskets, support), fim = _baskets(race, "ml-100k"), peer("pyfim", "fim")
    count = fr.frequent_itemsets(baskets, min_support=support).min_count
    ours = Entrant(lambda: fr.association_rules(fr.frequent_itemsets(baskets, min_count=count)), len)
    theirs = Entrant(lambda: fim.fpgrowth(baskets, target="r", supp=-count, conf=80, zmin=2, mode="o"), len)
    race("itemsets and rules at 0.8", ours, "pyfim", theirs, "rules")


@pytest.mark.full
def test_rules_as_a_frame(race: Race) -> None:
    baskets, support = _baskets(race, "ml-100k")
    patterns, frame = peer("mlxtend", "mlxtend.frequent_patterns"), _one_hot(baskets)

    def ours() -> Any:
        return fr.association_rules(fr.frequent_itemsets(frame, min_support=support), max_consequent=None).to_frame()

    def theirs() -> Any:
        return patterns.association_rules(patterns.fpgrowth(frame, min_support=support), min_threshold=0.8)

    race("itemsets and all rules, to a frame", Entrant(ours, len), "mlxtend", Entrant(theirs, len), "rules", 20)


@pytest.mark.full
def test_a_cart(race: Race) -> None:
    baskets, support = _baskets(race, "retail")
    rules = fr.association_rules(fr.frequent_itemsets(baskets, min_support=support), min_confidence=0.1)
    frame, cart = rules.to_frame(), set(baskets[0][:5] + baskets[3])

    def plain() -> Any:
        fired = frame[frame["antecedent"].map(cart.issuperset)]
        return fired[fired["consequent"].map(cart.isdisjoint)].drop_duplicates("consequent")[:10]

    race(
        "rules.recommend for a cart",
        Entrant(lambda: rules.recommend(cart), len),
        "pandas",
        Entrant(plain, len),
        "rows",
        1,
    )


def _best_cut(work: Workload) -> Entrant:
    return Entrant(lambda: fr.link_communities(work.ratings).labels, lambda labels: labels.max() + 1)


@on("ml-1m", full=["ml-100k"])
def test_link_communities_against_two_products(race: Race, work: Workload) -> None:
    if work.ratings.n_users > 10_000:
        pytest.skip("this yardstick, which does a part of the job only, is for the small public sets")
    graph = peers.binary(work.ratings)
    products = Entrant(lambda: (graph @ graph.T, graph.T @ graph), lambda _: np.nan)
    race(
        "link communities, against a part of the job",
        _best_cut(work),
        "SciPy's two products alone",
        products,
        "communities",
        2 if work.name == "ml-1m" else None,
    )


@on(full=["ml-100k", "fresh"])
def test_link_communities(race: Race, work: Workload) -> None:
    matrix, module = work.ratings.matrix, peer("adaptive-cut", "adaptive_cut")
    if np.square(matrix.degrees).sum() + np.square(matrix.column_degrees).sum() > 5e7:
        pytest.skip("adaptive-cut lists every pair of edges, which would not fit in memory")
    edges = np.c_[matrix.row_of_entries, matrix.indices + matrix.n_rows]
    # It uses the density of general graphs, so its best cut is another one.
    theirs = Entrant(
        lambda: module.link_communities(edges, adaptive=False), lambda found: len(set(found.level_cut.labels))
    )
    race(
        "link communities", _best_cut(work), "adaptive-cut", theirs, "communities", 200 if work.name == "ml-100k" else 2
    )
