"""Claims"""

import pytest

import fastrec as fr
from bench import peers
from bench.race import Entrant, Race, on
from bench.time_claims import CLAIMS
from bench.workloads import Workload


@on("synthetic:24000x8000x3000000", full=["ml-10m"])
@pytest.mark.parametrize("form", ["published", "default"])
@pytest.mark.parametrize("name", CLAIMS)
def test_a_papers_claim(race: Race, rated: Workload, name: str, form: str) -> None:
    if name.startswith("k-lfm") and form == "published" and rated.train.item_attributes is None:
        pytest.skip("the published K-LFM needs attributes")
    if not name.startswith("k-lfm") and len(rated.train) > 5_000_000:
        pytest.skip("the experiments judge this claim at this size")
    claim = CLAIMS[name]
    ours, rival = claim.entrants(form, rated)
    race(f"{claim.text}, {form} form", ours, "its baseline", rival, "RMSE", None)
    race.judge(claim.low, claim.high)


@on("ml-1m", full=["ml-10m"])
def test_klfm_against_lfm_stopped_early(race: Race, rated: Workload) -> None:
    def fitting(model: fr.Model) -> Entrant:
        return Entrant(lambda: model.clone().fit(rated.train), lambda fitted: peers.model_rmse(rated, fitted))

    ours = fitting(fr.KLFM(n_factors=45))
    target = ours.quality(ours.run())
    for n_epochs in range(1, 21):
        plain = fitting(fr.LFM(n_factors=45, n_epochs=n_epochs))
        if plain.quality(plain.run()) <= target:
            break
    race("KLFM reaches its error sooner than LFM", ours, f"LFM, {n_epochs} epochs", plain, "RMSE", None)
    race.judge(0, 1)


@pytest.mark.parametrize("form", ["published", "default"])
def test_atrecom(race: Race, form: str) -> None:
    race.data = "lastfm-2k"
    try:
        tags = fr.datasets.synthetic_tags((120, 80, 3000)) if race.is_tiny else fr.datasets.load_tags("lastfm-2k")
    except OSError as error:
        pytest.skip(str(error))
    train, test = fr.split.leave_last(tags, 0.2)

    def entrant(model: fr.TagModel) -> Entrant:
        return Entrant(lambda: model.fit(train).recommend(n=5), lambda _: fr.evaluate(model, test, n=5)["precision"])

    ours = entrant(fr.published("ATRecom") if form == "published" else fr.ATRecom())
    race(f"ATRecom, fit and lists, {form} form", ours, "KatzBM25", entrant(fr.KatzBM25()), "precision at 5", None)
