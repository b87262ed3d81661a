"""Our data in the peers' forms, and their answers in ours. None of this is timed."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bench.race import peer
from bench.workloads import Workload
from fastrec_kernels.runtime.threads import available


def known_test(work: Workload) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The test ratings whose user and item are in training, by position. Not every peer scores others."""
    frame = work.test.to_frame()
    users, items = work.train.user_ids.positions(frame["user"]), work.train.item_ids.positions(frame["item"])
    known = (users >= 0) & (items >= 0)
    return users[known], items[known], frame["rating"].to_numpy()[known]


def known_test_matrix(work: Workload) -> scipy.sparse.csr_matrix:
    users, items, _ = known_test(work)
    return scipy.sparse.csr_matrix((np.ones(len(users)), (users, items)), (work.train.n_users, work.train.n_items))


def rmse(work: Workload, predictions: Any) -> float:
    values = work.train.matrix.values
    return float(np.sqrt(np.mean((np.clip(predictions, values.min(), values.max()) - known_test(work)[2]) ** 2)))


def model_rmse(work: Workload, model: Any) -> float:
    users, items, _ = known_test(work)
    return rmse(work, model.predict(work.train.users[users], work.train.items[items]))


def ndcg(work: Workload, lists: np.ndarray) -> float:
    """Of lists of item positions, a row for each of the first training users, padded with -1."""
    truth = known_test_matrix(work)[: len(lists)]
    counts, rows = truth.getnnz(axis=1), np.arange(len(lists)).repeat(lists.shape[1])
    hits = np.asarray(truth[rows, lists.ravel().clip(0)]).reshape(lists.shape) * (lists >= 0)
    discounts = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    return float(np.mean(((hits @ discounts) / discounts.cumsum()[np.minimum(counts, len(discounts)) - 1])[counts > 0]))


def frame_ndcg(work: Workload, frame: Any) -> float:
    lists = np.full((work.train.user_ids.positions(frame["user"]).max() + 1, frame["rank"].max()), -1)
    lists[work.train.user_ids.positions(frame["user"]), frame["rank"] - 1] = work.train.item_ids.positions(
        frame["item"]
    )
    return ndcg(work, lists)


def some_users(work: Workload, n: int = 10) -> int:
    """All users, unless the peers would score more than 1.5 billion pairs, or list more than 7 million."""
    return min(work.train.n_users, 1_500_000_000 // work.train.n_items, 7_000_000 // n)


def top_columns(scores: np.ndarray, n: int) -> np.ndarray:
    best = np.argpartition(scores, -n, axis=1)[:, -n:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)


def best_items(users: np.ndarray, items: np.ndarray, seen: scipy.sparse.csr_matrix, n: int) -> np.ndarray:
    """NumPy's quickest way to lists: blocks of users on all cores."""

    def block(start: int) -> np.ndarray:
        scores = users[start : start + 128] @ items.T
        indptr = seen.indptr[start : start + len(scores) + 1]
        scores[np.arange(len(scores)).repeat(np.diff(indptr)), seen.indices[indptr[0] : indptr[-1]]] = -np.inf
        return top_columns(scores, n)

    with ThreadPoolExecutor(available()) as pool:
        return np.vstack(list(pool.map(block, range(0, len(users), 128))))


def lenskit_dataset(ratings: Any) -> Any:
    matrix = ratings.matrix
    frame = pd.DataFrame({"user_id": matrix.row_of_entries, "item_id": matrix.indices, "rating": matrix.values})
    return peer("lenskit", "lenskit.data").from_interactions_df(frame)


def binary(ratings: Any) -> scipy.sparse.csr_matrix:
    matrix = ratings.to_csr()
    matrix.data[:] = 1
    return matrix


def cornac_dataset(ratings: Any) -> Any:
    matrix = ratings.matrix
    ids = ({position: position for position in range(size)} for size in (ratings.n_users, ratings.n_items))
    triples = matrix.row_of_entries.astype(np.int64), matrix.indices.astype(np.int64), matrix.values.astype(float)
    return peer("cornac").data.Dataset(ratings.n_users, ratings.n_items, *ids, triples)


def surprise_dataset(ratings: Any) -> Any:
    surprise, frame = peer("scikit-surprise", "surprise"), ratings.to_frame()[["user", "item", "rating"]]
    reader = surprise.Reader(rating_scale=(frame["rating"].min(), frame["rating"].max()))
    return surprise.Dataset.load_from_df(frame, reader)


def surprise_predictions(work: Workload, model: Any) -> list[float]:
    users, items, _ = known_test(work)
    return [model.predict(*pair).est for pair in zip(work.train.users[users], work.train.items[items], strict=True)]


def merged_factors(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """A factor model as two plain matrices, with the item biases as one more factor."""
    ones = np.ones((len(model.users_), 1), np.float32)
    return np.hstack([model.user_factors_, ones]), np.hstack([model.item_factors_, model.item_biases_[:, None]])


def implicit_with_factors(model: Any) -> Any:
    holder = peer("implicit", "implicit.cpu.als").AlternatingLeastSquares()
    holder.user_factors, holder.item_factors = merged_factors(model)
    return holder
