# Every public name, once. Type checkers read this file, and so does core/registry.py.
# ruff: isort: skip_file
from . import datasets as datasets
from . import split as split
from .data.baskets import Baskets as Baskets
from .data.ratings import Ratings as Ratings
from .data.tags import Tags as Tags
from .io.attribute_files import read_attributes as read_attributes
from .io.readers import read_ratings as read_ratings
from .io.basket_files import read_baskets as read_baskets
from .io.tag_files import read_tags as read_tags
from .io.writers import write_table as write_table
from .core.model import Model as Model
from .core.state import fitted as fitted
from .core.storage import load as load
from .core.tag_model import TagModel as TagModel
from .evaluation.compare import compare as compare
from .evaluation.metrics import evaluate as evaluate
from .evaluation.reports import write_report as write_report
from .evaluation.scale import scale as scale
from .evaluation.significance import significance as significance
from .evaluation.tune import tune as tune
from .mining.clustering import kmeans as kmeans
from .mining.communities import link_communities as link_communities
from .mining.rules import association_rules as association_rules
from .mining.itemsets import frequent_itemsets as frequent_itemsets
from .mining.pairwise import nearest_neighbors as nearest_neighbors
from .mining.pairwise import pairwise_euclidean as pairwise_euclidean
from .mining.profiles import genre_profiles as genre_profiles
from .mining.similarity import PairStats as PairStats
from .models.papers import published as published

# A class named here is exported, loads from a file, is known to the command line, and joins the contract suite.
from .models.blend.blend import Blend as Blend
from .models.baselines import Popular as Popular
from .models.baselines import Bias as Bias
from .models.factor.lfm import LFM as LFM
from .models.factor.bayesian_lfm import BayesianLFM as BayesianLFM
from .models.factor.klfm import KLFM as KLFM
from .models.factor.als import ALS as ALS
from .models.item.ease import EASE as EASE
from .models.item.item_knn import ItemKNN as ItemKNN
from .models.neighbor.user_knn import UserKNN as UserKNN
from .models.neighbor.category_cf import CategoryCF as CategoryCF
from .models.neighbor.random_walk_cf import RandomWalkCF as RandomWalkCF
from .models.neighbor.kmeans_cf import KMeansCF as KMeansCF
from .models.neighbor.cluc_cf import CluCCF as CluCCF
from .models.neighbor.bcf import BCF as BCF
from .models.tags.popular_tags import PopularTags as PopularTags
from .models.tags.atrecom import ATRecom as ATRecom
from .models.tags.tag_graphs import KatzBM25 as KatzBM25
from .models.tags.tag_graphs import HeatDiffusion as HeatDiffusion
from .models.tags.tag_graphs import TagNetworkDiffusion as TagNetworkDiffusion

MODELS: tuple[str, ...]
__version__: str
