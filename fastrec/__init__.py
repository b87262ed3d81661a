"""Fast recommender systems. Names load on first use, so that importing the package costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastrec import datasets as datasets
    from fastrec import split as split
    from fastrec.core.estimator import fitted as fitted
    from fastrec.core.model import Model as Model
    from fastrec.core.tag_model import TagModel as TagModel
    from fastrec.data.baskets import Baskets as Baskets
    from fastrec.data.ratings import Ratings as Ratings
    from fastrec.data.tags import Tags as Tags
    from fastrec.evaluation.compare import compare as compare
    from fastrec.evaluation.metrics import evaluate as evaluate
    from fastrec.evaluation.scale import scale as scale
    from fastrec.evaluation.significance import significance as significance
    from fastrec.evaluation.tune import tune as tune
    from fastrec.io.readers import read_attributes as read_attributes
    from fastrec.io.readers import read_ratings as read_ratings
    from fastrec.io.tag_files import read_baskets as read_baskets
    from fastrec.io.tag_files import read_tags as read_tags
    from fastrec.io.writers import write_table as write_table
    from fastrec.mining.clustering import kmeans as kmeans
    from fastrec.mining.communities import link_communities as link_communities
    from fastrec.mining.itemsets import association_rules as association_rules
    from fastrec.mining.itemsets import frequent_itemsets as frequent_itemsets
    from fastrec.mining.pairwise import nearest_neighbors as nearest_neighbors
    from fastrec.mining.pairwise import pairwise_euclidean as pairwise_euclidean
    from fastrec.mining.profiles import genre_profiles as genre_profiles
    from fastrec.mining.similarity import PairStats as PairStats
    from fastrec.models.baselines import Bias as Bias
    from fastrec.models.baselines import Popular as Popular
    from fastrec.models.catalog import load as load
    from fastrec.models.catalog import published as published
    from fastrec.models.factor.als import ALS as ALS
    from fastrec.models.factor.klfm import KLFM as KLFM
    from fastrec.models.factor.lfm import LFM as LFM
    from fastrec.models.item.ease import EASE as EASE
    from fastrec.models.item.item_knn import ItemKNN as ItemKNN
    from fastrec.models.neighbor.bcf import BCF as BCF
    from fastrec.models.neighbor.category_cf import CategoryCF as CategoryCF
    from fastrec.models.neighbor.cluc_cf import CluCCF as CluCCF
    from fastrec.models.neighbor.kmeans_cf import KMeansCF as KMeansCF
    from fastrec.models.neighbor.random_walk_cf import RandomWalkCF as RandomWalkCF
    from fastrec.models.neighbor.user_knn import UserKNN as UserKNN
    from fastrec.models.tags.atrecom import ATRecom as ATRecom
    from fastrec.models.tags.popular_tags import PopularTags as PopularTags
    from fastrec.models.tags.tag_graphs import HeatDiffusion as HeatDiffusion
    from fastrec.models.tags.tag_graphs import KatzBM25 as KatzBM25
    from fastrec.models.tags.tag_graphs import TagNetworkDiffusion as TagNetworkDiffusion

__version__ = "0.1.0"

_EXPORTS = {
    "data.baskets": ["Baskets"],
    "data.ratings": ["Ratings"],
    "io.readers": ["read_attributes", "read_ratings"],
    "io.tag_files": ["read_baskets", "read_tags"],
    "data.tags": ["Tags"],
    "io.writers": ["write_table"],
    "evaluation.compare": ["compare"],
    "evaluation.metrics": ["evaluate"],
    "evaluation.scale": ["scale"],
    "evaluation.significance": ["significance"],
    "evaluation.tune": ["tune"],
    "mining.clustering": ["kmeans"],
    "mining.communities": ["link_communities"],
    "mining.itemsets": ["association_rules", "frequent_itemsets"],
    "mining.pairwise": ["nearest_neighbors", "pairwise_euclidean"],
    "mining.profiles": ["genre_profiles"],
    "mining.similarity": ["PairStats"],
    "models.factor.als": ["ALS"],
    "models.tags.atrecom": ["ATRecom"],
    "core.model": ["Model"],
    "models.baselines": ["Bias", "Popular"],
    "models.neighbor.bcf": ["BCF"],
    "models.catalog": ["load", "published"],
    "models.neighbor.category_cf": ["CategoryCF"],
    "models.neighbor.cluc_cf": ["CluCCF"],
    "models.item.ease": ["EASE"],
    "core.estimator": ["fitted"],
    "models.item.item_knn": ["ItemKNN"],
    "models.factor.klfm": ["KLFM"],
    "models.neighbor.kmeans_cf": ["KMeansCF"],
    "models.factor.lfm": ["LFM"],
    "models.tags.popular_tags": ["PopularTags"],
    "models.neighbor.random_walk_cf": ["RandomWalkCF"],
    "core.tag_model": ["TagModel"],
    "models.tags.tag_graphs": ["HeatDiffusion", "KatzBM25", "TagNetworkDiffusion"],
    "models.neighbor.user_knn": ["UserKNN"],
}
MODELS = (
    *("Popular", "Bias", "LFM", "KLFM", "ALS", "EASE", "ItemKNN"),
    *("UserKNN", "CategoryCF", "RandomWalkCF", "KMeansCF", "CluCCF", "BCF"),
    *("PopularTags", "ATRecom", "KatzBM25", "HeatDiffusion", "TagNetworkDiffusion"),
)
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # a type checker reads the imports above, and so catches a misspelt name
    __all__ = ["MODELS", "datasets", "split", *_MODULE_OF]

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "split"):
            return importlib.import_module(f"fastrec.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fastrec' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fastrec.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(__all__)
