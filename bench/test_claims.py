"""The papers' claims about run time, and what our defaults promise. A ratio above 1 means the first is faster."""

from typing import Any

import pytest

import fastrec as fr
from bench import peers
from bench.race import Entrant, Race, slow
from bench.workloads import Workload


@pytest.fixture(autouse=True)
def _on_usual_data(race: Race) -> None:
    if race.data.startswith("odd:"):
        pytest.skip("the claims are about data like the papers'")


def _fitting(model: Any, work: Workload) -> Entrant:
    train = work.train
    if model.get_params().get("classes") == "attributes" and train.user_attributes is None:
        if train.item_attributes is None:
            pytest.skip("the published K-LFM needs attributes")
        train = fr.Ratings(train, user_attributes=fr.genre_profiles(train))
    return Entrant(lambda: model.clone().fit(train), lambda fitted: peers.model_rmse(work, fitted))


def _predicting(model: Any, work: Workload) -> Entrant:
    """Neighbours are found when they are asked for, so training time alone would say nothing."""
    return Entrant(lambda: fr.evaluate(model.clone().fit(work.train), work.test, metrics="mae"), lambda s: s["mae"])


@pytest.mark.parametrize(("k", "n_epochs"), [(45, 1), (45, 5), (45, 20), (45, 100), (10, 100), slow(100, 100)])
def test_published_klfm(race: Race, work: Workload, k: int, n_epochs: int) -> None:
    if len(work.train) > 2_000_000 and (k, n_epochs) != (45, 100):
        pytest.skip("at this size, only the paper's own setting is run")
    classes, plain = (_fitting(fr.published(name, n_factors=k, n_epochs=n_epochs), work) for name in ("K-LFM", "LFM"))
    race(f"published K-LFM, {k} factors, {n_epochs} epochs", classes, "published LFM", plain, "RMSE", None)


def test_default_klfm(race: Race, work: Workload) -> None:
    ours, plain = _fitting(fr.KLFM(n_factors=45, n_epochs=100), work), _fitting(fr.published("LFM"), work)
    race("KLFM, 45 factors, 100 epochs", ours, "published LFM", plain, "RMSE", 5 if len(work.train) > 800_000 else 2)


def test_klfm_against_a_random_start(race: Race, work: Workload) -> None:
    ours, plain = _fitting(fr.KLFM(n_factors=45), work), _fitting(fr.LFM(n_factors=45, n_epochs=3), work)
    race("KLFM, 45 factors, 100 epochs", ours, "LFM, its 3 passes alone", plain, "RMSE", None)


def test_klfm_against_lfm_stopped_early(race: Race, work: Workload) -> None:
    ours = _fitting(fr.KLFM(n_factors=45), work)
    target = ours.quality(ours.run())
    for n_epochs in range(1, 21):
        plain = _fitting(fr.LFM(n_factors=45, n_epochs=n_epochs), work)
        if plain.quality(plain.run()) <= target:
            break
    race("KLFM, 45 factors, 100 epochs", ours, f"LFM, stopped at {n_epochs} epochs", plain, "RMSE", None)


@pytest.mark.parametrize(
    ("name", "rival", "goal"),
    [("CluCCF", "Per-CF", 0.5), ("CluC-CF", "Per-CF", None), ("CluC-CF", "Ck-CF", None), ("BCF", "CF", None)],
)
def test_neighbourhood_claims(race: Race, work: Workload, name: str, rival: str, goal: float | None) -> None:
    if len(work.train) > 2_000_000:
        pytest.skip("the scaling sweep measures these models at this size")
    model, label = (fr.CluCCF(), name) if name == "CluCCF" else (fr.published(name), f"published {name}")
    race(
        f"{label}, fit and predict",
        _predicting(model, work),
        rival,
        _predicting(fr.published(rival), work),
        "MAE",
        goal,
    )


@pytest.mark.parametrize("is_published", [False, True])
def test_atrecom(race: Race, is_published: bool) -> None:
    race.data = "lastfm-2k"
    try:
        tags = fr.datasets.synthetic_tags((120, 80, 3000)) if race.is_tiny else fr.datasets.load_tags("lastfm-2k")
    except OSError as error:
        pytest.skip(str(error))
    train, test = fr.split.leave_last(tags, 0.2)

    def entrant(model: Any) -> Entrant:
        return Entrant(lambda: model.fit(train).recommend(n=5), lambda _: fr.evaluate(model, test, n=5)["precision"])

    model, label = (fr.published("ATRecom"), "published ATRecom") if is_published else (fr.ATRecom(), "ATRecom")
    race(
        f"{label}, fit and recommend",
        entrant(model),
        "KatzBM25",
        entrant(fr.KatzBM25()),
        "precision at 5",
        None if is_published else 1,
    )
