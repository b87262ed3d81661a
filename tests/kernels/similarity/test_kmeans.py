import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import KMeans

import fastrec as fr


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("n", "width", "k"), [(50, 3, 1), (500, 20, 7), (3000, 40, 70)])
def test_it_follows_scikit_learn_from_the_same_start(sparse, n, width, k):
    rng = np.random.default_rng(k)
    points = (rng.normal(size=(n, width)) + 3 * rng.normal(size=(k, width))[rng.integers(k, size=n)]).astype(np.float32)
    points *= rng.random(points.shape) < (0.6 if sparse else 1)
    given = scipy.sparse.csr_matrix(points) if sparse else points
    ours, theirs = fr.kmeans(given, k, init=points[:k]), KMeans(k, init=points[:k], n_init=1).fit(points.astype(float))
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-4)
    assert np.mean(ours.labels == theirs.labels_) > 0.995
    assert ours.inertia == pytest.approx(np.square(points - ours.centers[ours.labels]).sum(), rel=1e-5)


def test_the_start_finds_small_far_clusters_even_far_from_the_origin():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(8), [500, 500, 3, 3, 3, 3, 3, 3])
    points = 1e7 + 100 * rng.normal(size=(8, 5))[truth] + rng.normal(size=(len(truth), 5))
    assert len(set(zip(fr.kmeans(points, 8).labels, truth, strict=True))) == 8


def test_the_threads_do_not_matter():
    ratings = fr.datasets.synthetic((3000, 900, 450_000))
    one, many = (fr.kmeans(ratings, 9, max_iter=5, n_threads=n) for n in (1, 5))
    assert np.array_equal(one.centers, many.centers) and one.inertia == many.inertia


def test_empty_clusters_take_the_farthest_rows():
    found = fr.kmeans([[0.0], [1.0], [9.0], [20.0]], 3, init=[[0.0], [500.0], [600.0]])
    assert sorted(found.centers.ravel()) == pytest.approx([0.5, 9, 20])
    assert fr.kmeans(np.ones((5, 2)), 3).inertia == 0


@pytest.mark.parametrize(
    ("points", "k", "cause"),
    [([[1.0]], 2, "2 clusters from 1 rows"), ([[1], [np.nan]], 1, "Row 1"), ([1, 2], 1, "shape")],
)
def test_bad_input(points, k, cause):
    with pytest.raises(ValueError, match=cause):
        fr.kmeans(points, k)
