"""K-LFM: factorisation on classes of users and items."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Between, Count, Epochs
from fastrec._runtime import require_memory
from fastrec.core.estimator import fitted
from fastrec.core.ranker import Part
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.models.factor.descent import DescentModel, Sides
from fastrec_kernels.factor import sgd
from fastrec_kernels.factor.classes import cell_sums, sketch
from fastrec_kernels.ranking.topn import Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import blas_limit
from fastrec_kernels.similarity import kmeans
from fastrec_kernels.sparse.csr import Csr, as_rows

_SKETCH_RANK, _SKETCH_STEPS, _KMEANS_ROUNDS = 10, 3, 4
_DEGREE_PRIOR, _CELL_SHRINKAGE, _PLACEMENT_RIDGE, _MEMBERSHIP_PRIOR = 100.0, 20.0, 50.0, 30.0
_CLASS_REGULARIZATION, _CLASS_RATE, _REFINEMENT_RATE = 0.005, 0.08, 0.06


class _Classes(NamedTuple):
    labels: Array
    n_classes: int
    tree: list[attributes.Branch]
    # Encoded attributes, with a 1 appended, times this matrix are highest at the class that they suggest.
    placement: Array


def _nearest_center(centers: Array, mapping: Array) -> Array:
    """The placement matrix for attributes that ``mapping`` takes into the centres' space."""
    placement = mapping @ centers.T
    placement[-1] -= 0.5 * np.square(centers).sum(axis=1)
    return placement


def _place(encoded: Array, placement: Array) -> Array:
    return (encoded @ placement[:-1] + placement[-1]).argmax(axis=1).astype(np.int32)


def _by_attributes(
    frame: pd.DataFrame | None, ids: pd.Index, n_clusters: int | None, rng: np.random.Generator
) -> _Classes:
    """k-means on the attributes, or with no count a class for each combination of them."""
    tree = attributes.learn_tree(frame, "number")
    encoded = attributes.encode(tree, frame, ids)
    if not encoded.size:
        raise ValueError(
            f"classes='attributes', as in the published K-LFM, needs {ids.name} attributes that rows share; "
            f"pass {ids.name}_attributes= to Ratings, or use KLFM(), which needs none"
        )
    rows = encoded.view(f"V{4 * encoded.shape[1]}").ravel()
    _, first, labels = np.unique(rows, return_index=True, return_inverse=True)
    centers = encoded[first].astype(float)
    if n_clusters is not None and n_clusters < len(centers):
        points = as_rows(encoded)
        labels, centers, *_ = kmeans.lloyd(points, kmeans.plus_plus(points, n_clusters, rng), 100)
    identity = np.eye(encoded.shape[1] + 1, encoded.shape[1])
    return _Classes(labels.astype(np.int32), len(centers), tree, _nearest_center(centers, identity))


def _by_taste(
    places: Array, is_rated: Array, frame: pd.DataFrame | None, ids: pd.Index, n_clusters: int, rng: np.random.Generator
) -> _Classes:
    """k-means on the sketch. A row without ratings goes where a regression on its attributes puts it."""
    points = np.ascontiguousarray(places[is_rated])
    # Random rows put many centres where the rows are dense; k-means++ would spend them on outliers.
    start = points[rng.choice(len(points), min(n_clusters, len(points)), replace=False)]
    clusters = kmeans.lloyd(as_rows(points), start, _KMEANS_ROUNDS)
    tree = attributes.learn_tree(frame)
    encoded = attributes.encode(tree, frame, ids)
    placement = _nearest_center(clusters.centers, attributes.ridge(encoded[is_rated], points, _PLACEMENT_RIDGE))
    labels = np.empty(len(ids), np.int32)
    labels[is_rated], labels[~is_rated] = clusters.labels, _place(encoded[~is_rated], placement)
    return _Classes(labels, len(start), tree, placement)


class KLFM(DescentModel):
    """LFM on the matrix of user classes by item classes (Fan, Long and Wu, 2016).

    By default, k-means clusters a low-rank sketch of the residuals, so classes follow taste. LFM trains for
    ``n_epochs`` on the cells' shrunk mean residuals, members start from their class's factors, and
    ``n_refinements`` epochs on the real ratings finish the job. ``published("K-LFM")`` clusters attributes,
    weights a cell's ratings by activity × popularity, and predicts the cell.

    There are never more classes than rows. ``n_item_clusters=None`` means ``n_clusters`` by taste, and
    one class for each combination by attributes. A user or item with attributes but no ratings gets its
    class's factors. Inspect ``user_classes_``, ``item_classes_`` and ``class_matrix_``. Time is
    O(ratings × factors + cells × factors × epochs), and memory is as for LFM.

    >>> import fastrec as fr
    >>> fr.KLFM(n_clusters=8).fit(fr.datasets.synthetic()).class_matrix_.shape
    (8, 8)
    """

    n_epochs: Epochs = 100
    n_clusters: Count = 60
    n_item_clusters: Count | None = None
    classes: Literal["taste", "attributes"] = "taste"
    cells: Literal["residual", "weighted"] = "residual"
    n_refinements: Annotated[int, Between(0, 1000)] = 3

    user_classes_: Array = fitted("int32", "users", indexes="user classes")
    item_classes_: Array = fitted("int32", "items", indexes="item classes")
    class_matrix_: Array = fitted("float32", "user classes", "item classes")
    class_weights_: Array = fitted("float32", "user classes", "item classes")
    user_class_factors_: Array = fitted("float32", "user classes", "factors")
    item_class_factors_: Array = fitted("float32", "item classes", "factors")
    user_class_biases_: Array = fitted("float32", "user classes")
    attribute_tree_: list[attributes.Branch] = fitted("json")
    placement_: Array = fitted("float64", "leaves and intercept", "user classes")

    _keeps_unrated_users = _keeps_unrated_items = True

    def _fit(self, ratings: Ratings) -> None:
        self._require_ratings()
        self._require_factor_memory()
        self._choose_units()
        rng = np.random.default_rng(self.random_state)
        with blas_limit(1):
            users, items = self._classify(ratings, rng)
        self.user_classes_, self.attribute_tree_, self.placement_ = users.labels, users.tree, users.placement
        self.item_classes_ = items.labels
        class_sides = self._factorise_classes(self._fill_cells((users.n_classes, items.n_classes)), rng)
        self.user_class_factors_, self.item_class_factors_ = (side.factors * self.unit_**0.5 for side in class_sides)
        self.user_class_biases_ = class_sides[0].biases * self.unit_

        counts = self.ratings_.degrees, self._popularity
        sides = (
            self._inherit(class_sides[0], users.labels, counts[0]),
            self._inherit(class_sides[1], items.labels, counts[1]),
        )
        if self.cells == "residual":
            sides[0].biases[:] += self._biases.users / self.unit_
            sides[1].biases[:] += (self._biases.items + (self._biases.mean - self.mean_)) / self.unit_
        if self.n_refinements:
            rates = self._rates(self.n_refinements, _REFINEMENT_RATE)
            self._descend(self.ratings_, self._popularity, sides, sgd.Schedule(rates))
        self._keep(sides)

    def _classify(self, ratings: Ratings, rng: np.random.Generator) -> tuple[_Classes, _Classes]:
        if self.classes == "attributes":
            return (
                _by_attributes(ratings.user_attributes, ratings.users, self.n_clusters, rng),
                _by_attributes(ratings.item_attributes, ratings.items, self.n_item_clusters, rng),
            )
        degrees, counts = self.ratings_.degrees, self._popularity
        weights = 1 / (degrees + _DEGREE_PRIOR), 1 / (counts + _DEGREE_PRIOR) / self.unit_**2
        users, items = sketch(self._residuals, *weights, _SKETCH_RANK, _SKETCH_STEPS, rng)
        item_frame = None if counts.all() else ratings.item_attributes  # only unrated items need placing
        return (
            _by_taste(users, degrees > 0, ratings.user_attributes, ratings.users, self.n_clusters, rng),
            _by_taste(items, counts > 0, item_frame, ratings.items, self.n_item_clusters or self.n_clusters, rng),
        )

    def _fill_cells(self, shape: tuple[int, int]) -> Csr:
        """The class matrix. A cell without ratings has weight 0, and takes no part in training."""
        require_memory(64 * shape[0] * shape[1], f"A class matrix of shape {shape}", "Set n_item_clusters lower.")
        classes, n_users, n_items = (self.user_classes_, self.item_classes_), len(self.user_ids_), len(self.item_ids_)
        if self.cells == "weighted":
            activity, popularity = self.ratings_.degrees / n_items, self._popularity / n_users
            sums, weights = cell_sums(self.ratings_, classes, shape, (activity, popularity))
            means = sums / np.where(weights > 0, weights, 1)
        else:
            sums, weights = cell_sums(self._residuals, classes, shape, (np.ones(n_users), np.ones(n_items)))
            means = sums / (weights + _CELL_SHRINKAGE)
        vars(self).pop("_residuals", None)  # as large as the ratings, and not needed again
        self.class_matrix_, self.class_weights_ = means.astype(np.float32), weights.astype(np.float32)
        return as_rows(self.class_matrix_).keep(weights.ravel() > 0)

    def _factorise_classes(self, cells: Csr, rng: np.random.Generator) -> Sides:
        counts = cells.column_degrees
        sides = self._start(rng, cells.degrees), self._start(rng, counts)
        if self.regularization is None:  # a cell is a mean already, with little noise to guard against
            for side in sides:
                side.regularization[:] = _CLASS_REGULARIZATION
        scaling = sgd.Scaling(0.0, self.unit_) if self.cells == "residual" else None
        self._descend(cells, counts, sides, sgd.Schedule(self._rates(self.n_epochs, _CLASS_RATE)), scaling)
        return sides

    def _inherit(self, classes: sgd.Side, labels: Array, counts: Array) -> sgd.Side:
        side = sgd.Side(classes.factors[labels], classes.biases[labels], self._penalties(counts))
        if self.classes == "taste" and self.cells == "residual":
            # A class that a few ratings chose mostly fits their noise. One that attributes chose does not.
            trust = np.where(counts > 0, counts / (counts + _MEMBERSHIP_PRIOR), 1).astype(np.float32)
            side.factors[:] *= trust[:, None]
            side.biases[:] *= trust
        return side

    def _check_state(self) -> None:
        super()._check_state()
        if attributes.encode_one(self.attribute_tree_, None).shape[1] + 1 != len(self.placement_):
            raise ValueError("the attribute tree does not match the placement matrix")

    def _check_attributes(self, given: Mapping[str, Any]) -> None:
        attributes.check_names(self.attribute_tree_, given)

    def _score_history(self, history: Csr, given: Mapping[str, Any] | None) -> Scores:
        if len(history.indices) and not (given and self.classes == "attributes"):
            return super()._score_history(history, given)
        label = _place(attributes.encode_one(self.attribute_tree_, given), self.placement_)
        return self._factor_scores(self.user_class_factors_[label], self.user_class_biases_[label])

    def _explain(self, user: int, item: int) -> list[Part]:
        user_class, item_class = int(self.user_classes_[user]), int(self.item_classes_[item])
        shared = self.user_class_factors_[user_class] @ self.item_class_factors_[item_class]
        return [
            Part("global mean", self.mean_),
            Part("user bias", self.user_biases_[user]),
            Part("item bias", self.item_biases_[item]),
            Part("class pair", shared, [(user_class, item_class)]),
            Part("own taste", self.user_factors_[user] @ self.item_factors_[item] - shared),
        ]
