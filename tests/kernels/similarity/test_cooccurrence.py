import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastrec as fr
from fastrec.mining.similarity import Groups, Similarity, as_dense, as_sparse
from fastrec_kernels.similarity import cooccurrence, panels
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.similarity.distances import Distances, max_min
from fastrec_kernels.sparse.csr import count_pairs
from tests.reference import dense

shapes = st.tuples(st.integers(0, 999), st.integers(2, 150), st.integers(2, 60), st.sampled_from([0.01, 0.2, 0.9]))


def ratings_of(matrix):
    return fr.Ratings(dense.as_table(matrix))


VALUES = {
    "ones": lambda rng, size: np.ones(size),
    "stars": lambda rng, size: rng.integers(1, 6, size),
    "signed halves": lambda rng, size: rng.integers(-40, 41, size) / 2,
    "counts": lambda rng, size: rng.integers(1, 30, size),
    "floats": lambda rng, size: rng.normal(size=size),
}
kinds, sizes = st.sampled_from(list(VALUES)), st.sampled_from([1, 15, 17, 65, 130, 520])


def random_rows(rng, kind, shape, density):
    matrix = (VALUES[kind](rng, shape) * (rng.random(shape) < density * 2 * rng.random((shape[0], 1)))).astype(
        np.float32
    )
    return matrix, as_sparse(matrix)


def by_each_route(call):
    """What ``call`` gives through a panel, by the dense scatter and by the sparse one."""
    for use_panels, is_sparse in ((True, False), (False, False), (False, True)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Product, "prefers_panels", lambda *_, answer=use_panels, **__: answer)
            patch.setattr(cooccurrence, "_SPARSE_BELOW", np.inf if is_sparse else -1)
            patch.setattr(cooccurrence, "_SPARSE_PAIR", -1e9 if is_sparse else 1e9)
            yield call()


@given(st.integers(0, 999), kinds, kinds, sizes, sizes, st.sampled_from([1, 9, 700]))
def test_every_route_gives_the_same_bits(seed, own_kind, other_kind, n_queries, n_others, n_columns):
    rng = np.random.default_rng(seed)
    own, queries = random_rows(rng, own_kind, (n_queries, n_columns), 0.5)
    others, rows = random_rows(rng, other_kind, (n_others, n_columns), 0.5)
    first, *rest = by_each_route(lambda: as_dense(Product(rows, typical=rows)(queries)))
    np.testing.assert_allclose(first, own.astype(float) @ others.T, atol=2e-3 * ("floats" in (own_kind, other_kind)))
    assert all(np.array_equal(first, other) for other in rest)


@pytest.mark.parametrize(
    ("value", "route"), [(1, panels.BITS), (2.5, panels.BYTES), (-7.5, panels.BYTES), (0.25, panels.FLOATS)]
)
def test_rows_longer_than_a_byte_or_sixteen_bits_can_count(value, route):
    lengths = np.array([0, 7, 8, 248, 249, 255, 256, 65_535, 65_537, 70_000])
    rows = as_sparse(np.float32(value) * (np.arange(70_000) < lengths[:, None]))
    assert Product(rows).panel_size == route.n_lanes
    for products in by_each_route(lambda: as_dense(Product(rows, typical=rows)(rows))):
        assert np.array_equal(products, value**2 * np.minimum.outer(lengths, lengths))


@given(st.integers(0, 999), kinds, sizes, st.sampled_from(["cosine", "jaccard", "euclidean"]), st.booleans())
def test_the_strongest_are_the_top_of_each_row_with_ties_to_the_lower(seed, kind, n_rows, measure, has_groups):
    rng, n = np.random.default_rng(seed), [1, 3, 40][seed % 3]
    matrix, rows = random_rows(rng, kind, (n_rows, 12), 0.3)
    selves, labels = np.arange(n_rows, dtype=np.int32), rng.integers(3, size=n_rows)
    groups = Groups(labels, labels, rng.choice(np.float32([0, 0.5, 1]), n_rows)) if has_groups else None
    whole, *rest = by_each_route(lambda: as_dense(Similarity(rows, measure)(rows, selves, groups)))
    assert all(np.array_equal(whole, other) for other in rest)
    if n_rows < 70:
        with np.errstate(invalid="ignore"):
            expected = np.nan_to_num(dense.similarity(np.where(matrix, matrix, np.nan), measure))
        expected *= np.where(labels[:, None] == labels, 1, groups.outsider_weights[:, None]) if groups else 1
        np.testing.assert_allclose(whole, expected, atol=1e-4)
    best = [sorted(np.flatnonzero(row > 0), key=lambda other: -row[other])[:n] for row in whole]
    for graph in by_each_route(lambda: Similarity(rows, measure).strongest(rows, selves, groups, n)):
        assert [graph.row(row)[0].tolist() for row in range(n_rows)] == best
        assert np.array_equal(graph.values, whole[graph.row_of_entries, graph.indices])


@given(shapes, st.booleans())
def test_euclidean_matrix(shape, whole):
    matrix = dense.random_ratings(*shape, whole=whole)
    matrix = np.vstack([matrix, matrix[:1], matrix[:1] + (0 if whole else 1e-3)]).astype(np.float32)
    found, *rest = by_each_route(lambda: fr.pairwise_euclidean(ratings_of(matrix)))
    assert all(np.array_equal(found, other) for other in rest)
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
        found, (labels, centers, alpha) = max_min(Distances(rows), None), dense.max_min(matrix)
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
