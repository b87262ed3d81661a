"""The papers' claims about run time. Each is a range for the ratio of one method's time to another's."""

from typing import Any, NamedTuple

import numpy as np

import fastrec as fr
from bench import peers
from bench.race import Entrant
from bench.workloads import Workload


class TimeClaim(NamedTuple):
    """For each form, the paper's method and its baseline. A default meets a baseline with the same improvements."""

    text: str
    forms: dict[str, tuple[Any, Any]]
    low: float
    high: float

    def entrants(self, form: str, work: Workload) -> list[Entrant]:
        return [(_fitting if hasattr(model, "n_epochs") else _predicting)(model, work) for model in self.forms[form]]


def _fitting(model: Any, work: Workload) -> Entrant:
    train = work.train
    if model.get_params().get("classes") == "attributes" and train.user_attributes is None:
        train = fr.Ratings(train, user_attributes=fr.genre_profiles(train))
    return Entrant(lambda: model.clone().fit(train), lambda fitted: peers.model_rmse(work, fitted))


def _predicting(model: Any, work: Workload) -> Entrant:
    """Neighbours are found when they are asked for, so training time alone would say nothing."""
    return Entrant(lambda: fr.evaluate(model.clone().fit(work.train), work.test, metrics="rmse"), lambda s: s["rmse"])


def _factor_forms(n_epochs: int) -> dict[str, tuple[Any, Any]]:
    size = {"n_factors": 45, "n_epochs": n_epochs}
    return {
        "published": (fr.published("K-LFM", **size), fr.published("LFM", **size)),
        "default": (fr.KLFM(**size), fr.LFM(**size)),
    }


def _cluster_forms(published: str, default: Any) -> dict[str, tuple[Any, Any]]:
    return {"published": (fr.published("CluC-CF"), fr.published(published)), "default": (fr.CluCCF(), default)}


CLAIMS = {
    "k-lfm-first": TimeClaim("K-LFM is slower than LFM at one epoch", _factor_forms(1), 1, np.inf),
    "k-lfm-later": TimeClaim("K-LFM is far faster than LFM at 100 epochs", _factor_forms(100), 0, 0.5),
    "per-cf": TimeClaim("CluC-CF takes a little longer than Per-CF", _cluster_forms("Per-CF", fr.UserKNN()), 1, 1.5),
    "ck-cf": TimeClaim("CluC-CF is faster than Ck-CF", _cluster_forms("Ck-CF", fr.KMeansCF()), 0, 1),
}
