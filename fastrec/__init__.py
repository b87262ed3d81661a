"""Fast recommender systems. Names load on first use, so that importing the package costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastrec import datasets as datasets
    from fastrec import split as split

__version__ = "0.1.0"

_EXPORTS = {
    "data.ratings": ["Ratings"],
    "data.readers": ["read_attributes", "read_ratings"],
    "evaluation.compare": ["compare"],
    "data.writers": ["write_table"],
    "evaluation.significance": ["significance"],
    "evaluation.tune": ["tune"],
    "evaluation.metrics": ["evaluate"],
    "models.base": ["Model"],
    "models.baselines": ["Bias", "Popular"],
    "models.catalog": ["load", "published"],
    "mining.pairwise": ["nearest_neighbors", "pairwise_euclidean"],
    "mining.similarity": ["PairStats"],
    "models.als": ["ALS"],
    "models.clustered": ["CluCCF", "KMeansCF"],
    "models.ease": ["EASE"],
    "models.item_knn": ["ItemKNN"],
    "models.user_knn": ["CategoryCF", "RandomWalkCF", "UserKNN"],
    "mining.communities": ["link_communities"],
    "mining.profiles": ["genre_profiles"],
    "models.bcf": ["BCF"],
    "models.lfm": ["LFM"],
    "models.klfm": ["KLFM"],
    "models.estimator": ["fitted"],
    "mining.clustering": ["kmeans"],
}
MODELS = ("LFM", "KLFM", "BCF", "CluCCF", "UserKNN", "KMeansCF", "CategoryCF", "RandomWalkCF", "ItemKNN", "EASE", "ALS", "Bias", "Popular")
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = ["datasets", "split", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in ("datasets", "split"):
        return importlib.import_module(f"fastrec.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fastrec' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastrec.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
