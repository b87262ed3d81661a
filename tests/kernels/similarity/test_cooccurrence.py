import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastrec as fr
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.similarity.distances import Distances, max_min
from fastrec_kernels.sparse.csr import count_pairs
from tests.reference import dense

shapes = st.tuples(st.integers(0, 999), st.integers(2, 150), st.integers(2, 60), st.sampled_from([0.01, 0.2, 0.9]))


def ratings_of(matrix):
    return fr.Ratings(dense.as_table(matrix))


@given(shapes)
def test_every_route_gives_the_same_bits(shape):
    matrix = dense.random_ratings(*shape, whole=False)
    rows, n = ratings_of(matrix).matrix, len(matrix)
    product = Product(rows.transposed())
    together = product(rows)[:, :n]
    np.testing.assert_allclose(together, np.nan_to_num(matrix) @ np.nan_to_num(matrix).T, rtol=1e-5)
    assert np.array_equal(together, np.vstack([product(rows.slice_rows(u, u + 1))[:, :n] for u in range(n)]))
    assert np.array_equal(together, product.square(rows)[:n, :n])
    product.is_sparse = True
    assert np.array_equal(together, product(rows).to_dense())


@given(shapes, st.booleans())
def test_euclidean_matrix(shape, whole):
    matrix = dense.random_ratings(*shape, whole=whole)
    matrix = np.vstack([matrix, matrix[:1], matrix[:1] + (0 if whole else 1e-3)]).astype(np.float32)
    found = fr.pairwise_euclidean(ratings_of(matrix))
    np.testing.assert_allclose(found, dense.distances(matrix), rtol=2e-4)
    assert found.dtype == np.float32 and np.array_equal(found, found.T)
    assert found[0, -2] == 0 and not found.diagonal().any()


@pytest.mark.parametrize("metric", ["cosine", "pearson", "jaccard"])
@pytest.mark.parametrize("shape", [(0, 90, 40, 0.5), (1, 150, 400, 0.001), (3, 200, 30, 0.5), (2, 3, 3, 0.5)])
def test_nearest_neighbors(metric, shape):
    matrix = dense.random_ratings(*shape, whole=False)
    exact, graph = dense.similarity(matrix, metric), fr.nearest_neighbors(ratings_of(matrix), 5, metric).toarray()
    np.testing.assert_allclose(graph[graph != 0], exact[graph != 0], atol=1e-4)
    np.testing.assert_allclose(np.sort(graph), np.sort(dense.keep_best(exact, 5)), atol=1e-4)


def test_nearest_by_distance_keeps_zeros_and_rows_with_nothing_in_common():
    graph = fr.nearest_neighbors(np.array([[3, 0], [3, 0], [0, 4], [0, 0]]), 1, "euclidean")
    assert (graph.indices.tolist(), graph.data.tolist()) == ([1, 0, 3, 0], [0, 0, 4, 3])


@given(shapes)
def test_max_min(shape):
    matrix = dense.random_ratings(*shape)
    rows = ratings_of(matrix).matrix
    if dense.distances(matrix).any():
        found, (labels, centers, alpha) = max_min(Distances(rows, rows.transposed()), None), dense.max_min(matrix)
        assert (found.centers.tolist(), found.labels.tolist()) == (centers, labels.tolist())
        assert found.alpha == pytest.approx(alpha)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 8)), min_size=1), st.booleans())
def test_counting_sorts(pairs, by_row):
    rows, columns = np.array(sorted(pairs, key=lambda pair: pair[0] * by_row), np.int32).T.copy()
    counts, expected = count_pairs(rows, columns, 7, 9), np.zeros((7, 9))
    np.add.at(expected, (rows, columns), 1)
    assert np.array_equal(counts.to_dense(), expected) and np.array_equal(counts.transposed().to_dense(), expected.T)


def test_a_huge_matrix_with_three_entries(monkeypatch):
    matrix = scipy.sparse.coo_matrix(([1.0, 2.0, 3.0], ([0, 69_999, 69_999], [69_999, 69_999, 5])), (70_000, 70_000))
    graph = fr.nearest_neighbors(matrix, 3)
    assert graph.nnz == 2 and graph[0, 69_999] == pytest.approx(2 / 13**0.5)
    assert len(fr.link_communities(matrix).labels) == 3
    assert fr.kmeans(matrix, 2).inertia == pytest.approx(1, abs=1e-3)
    monkeypatch.setattr("fastrec._runtime.free_memory", lambda: 8e9)
    with pytest.raises(MemoryError, match=r"19\.6 GB.*nearest_neighbors"):
        fr.pairwise_euclidean(matrix)
