"""K-LFM's classes of users and of items, by attributes or by taste."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastrec._messages import Message, Option
from fastrec.data import attributes
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity import kmeans
from fastrec_kernels.sparse.csr import as_rows

_KMEANS_ROUNDS, _PLACEMENT_RIDGE = 4, 50.0


class Classes(NamedTuple):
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


def place(encoded: Array, placement: Array) -> Array:
    return (encoded @ placement[:-1] + placement[-1]).argmax(axis=1).astype(np.int32)


def by_attributes(
    frame: pd.DataFrame | None, ids: pd.Index, n_clusters: int | None, rng: np.random.Generator
) -> Classes:
    """k-means on the attributes, or with no count a class for each combination of them."""
    tree = attributes.learn_tree(frame, "number")
    encoded = attributes.encode(tree, frame, ids)
    if not encoded.size:
        cause = f"classes='attributes', as in the published K-LFM, needs {ids.name} attributes that rows share; pass "
        raise ValueError(
            Message(cause, Option(f"{ids.name}_attributes"), " with the data, or use KLFM(), which needs none")
        )
    rows = encoded.view(f"V{4 * encoded.shape[1]}").ravel()
    _, first, labels = np.unique(rows, return_index=True, return_inverse=True)
    centers = encoded[first].astype(float)
    if n_clusters is not None and n_clusters < len(centers):
        points = as_rows(encoded)
        labels, centers, *_ = kmeans.lloyd(points, kmeans.plus_plus(points, n_clusters, rng), 100)
    identity = np.eye(encoded.shape[1] + 1, encoded.shape[1])
    return Classes(labels.astype(np.int32), len(centers), tree, _nearest_center(centers, identity))


def by_taste(
    places: Array, is_rated: Array, frame: pd.DataFrame | None, ids: pd.Index, n_clusters: int, rng: np.random.Generator
) -> Classes:
    """k-means on the sketch. A row without ratings goes where a regression on its attributes puts it."""
    points = np.ascontiguousarray(places[is_rated])
    # Random rows put many centres where the rows are dense; k-means++ would spend them on outliers.
    start = points[rng.choice(len(points), min(n_clusters, len(points)), replace=False)]
    clusters = kmeans.lloyd(as_rows(points), start, _KMEANS_ROUNDS)
    tree = attributes.learn_tree(frame)
    encoded = attributes.encode(tree, frame, ids)
    placement = _nearest_center(clusters.centers, attributes.ridge(encoded[is_rated], points, _PLACEMENT_RIDGE))
    labels = np.empty(len(ids), np.int32)
    labels[is_rated], labels[~is_rated] = clusters.labels, place(encoded[~is_rated], placement)
    return Classes(labels, len(start), tree, placement)
