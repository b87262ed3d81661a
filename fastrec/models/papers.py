"""Models by name: each paper's settings, and what the command line calls them."""

from typing import Any

from fastrec._checks import unknown_name
from fastrec.core.registry import MODELS, resolve

_PLAIN_SGD = {
    "dislikes": False,
    "n_factors": 45,
    "n_epochs": 100,
    "learning_rate": 0.002,
    "regularization": 0.02,
    "biases": False,
    "standardize": False,
    "schedule": "constant",
    "init": "uniform",
}

_PLAIN_CF = {
    "n_neighbors": None,
    "center": "none",
    "shrinkage": 0.0,
    "vote": "rating",
    "adaptive": False,
    "dislikes": False,
}
_PEARSON_CF = {**_PLAIN_CF, "n_neighbors": 40, "similarity": "pearson", "neighbors": "fixed", "center": "mean"}
_STRICT_CLUSTERS = {"min_cluster_size": 1, "outsider_weight": 0.0}
_CLUC_CF = {
    **_PLAIN_CF,
    **_STRICT_CLUSTERS,
    "similarity": "euclidean",
    "center": "mean",
    "rank_by": "rating",
    "user_weight": 1.0,
    "item_weight": 0.5,
    "item_power": 1.0,
    "item_shrinkage": 0.0,
}

PUBLISHED: dict[str, tuple[str, dict[str, Any]]] = {
    "CF": ("UserKNN", _PLAIN_CF),
    "ICP": ("CategoryCF", {**_PLAIN_CF, "profile": "mean"}),
    "NCF": ("RandomWalkCF", {**_PLAIN_CF, "vote": "count", "power": 1.0}),
    "BCF": ("BCF", {**_PLAIN_CF, "communities": "first", "cold_start": "none"}),
    "BCF-attr": ("BCF", {**_PLAIN_CF, "communities": "first", "cold_start": "communities"}),
    "Per-CF": ("UserKNN", _PEARSON_CF),
    "Ck-CF": ("KMeansCF", {**_PEARSON_CF, **_STRICT_CLUSTERS}),
    "CluC-CF": ("CluCCF", _CLUC_CF),
    "LFM": ("LFM", {**_PLAIN_SGD, "n_negatives": 1}),
    "K-LFM": ("KLFM", {**_PLAIN_SGD, "classes": "attributes", "cells": "weighted", "n_refinements": 0}),
    "ATRecom": (
        "ATRecom",
        {"min_count": 20, "max_len": 3, "max_consequent": None, "min_users": 1, "combine": "best", "item_weight": 0.0},
    ),
    "KatzBM25": ("KatzBM25", {}),
    "Swallow": ("HeatDiffusion", {}),
    "MAT": ("TagNetworkDiffusion", {}),
}


def published(name: str, **overrides: Any) -> Any:
    """A model set as its paper has it, weak spots included, but for ``overrides``.

    >>> published("LFM", n_epochs=5).get_params()["n_factors"]
    45
    """
    by_lower = {known.lower(): settings for known, settings in PUBLISHED.items()}
    if str(name).lower() not in by_lower:
        raise unknown_name("published model", name, PUBLISHED)
    model, settings = by_lower[name.lower()]
    return resolve(model)(**settings).set_params(**overrides)


def by_name(name: str) -> Any:
    """A model with its defaults, from a class's name in any letter case, or from ``published:NAME``."""
    if name.lower().startswith("published:"):
        return published(name.partition(":")[2])
    by_lower = {known.lower(): known for known in MODELS}
    if (plain := name.lower().replace("-", "").replace("_", "")) not in by_lower:
        raise unknown_name("model", name, [*by_lower, *(f"published:{paper}" for paper in PUBLISHED)])
    return resolve(by_lower[plain])()
