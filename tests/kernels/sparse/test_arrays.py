import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrec_kernels.sparse.events import insert
from fastrec_kernels.sparse.shuffling import shuffle


@pytest.mark.parametrize("size", [0, 5, 2**13 + 2, 2**14, 2**14 + 1, 300_001])
def test_a_shuffle_is_numpys_so_that_seeded_splits_stay_the_same(size):
    ours, theirs = np.random.default_rng(size), np.random.default_rng(size)
    shuffle(ours, values := np.arange(size, dtype=np.int32))
    assert np.array_equal(values, theirs.permutation(size)) and ours.integers(99) == theirs.integers(99)


@given(st.integers(0, 40), st.lists(st.floats(0, 1)))
def test_insert(size, shares):
    old, new = np.arange(size, dtype=np.float32), -np.arange(len(shares), dtype=np.float32) - 1
    places = (np.sort(shares) * size).astype(np.int64)
    assert np.array_equal(insert(old, places, new), np.insert(old, places, new))
