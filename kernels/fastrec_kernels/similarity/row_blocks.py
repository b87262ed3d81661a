"""Serves questions about many pairs from the engine's rows, computing each row once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from ..sparse.csr import Csr, empty_csr, entries, group
from .cooccurrence import Block


class RowBlock(NamedTuple):
    """Rows of the engine, and for each the numbers of its questions: a stretch of ``order``."""

    dense: Array
    sparse: Csr
    indptr: Array
    order: Array


def split_block(block: Block, n_rows: int) -> tuple[Array, Csr]:
    """Both forms, so that one kernel takes either. A sparse block comes with one dense row to spread over."""
    if isinstance(block, Csr):
        return np.zeros((1, block.n_columns), np.float32), block
    return block, empty_csr(n_rows, 0)


@kernel(inline=True)
def open_row(block: RowBlock, row: int) -> int:
    """The row of ``block.dense`` that holds this row, until it is closed."""
    for entry in entries(block.sparse.indptr, row):
        block.dense[0, block.sparse.indices[entry]] = block.sparse.values[entry]
    return min(row, len(block.dense) - 1)


@kernel(inline=True)
def close_row(block: RowBlock, row: int) -> None:
    for entry in entries(block.sparse.indptr, row):
        block.dense[0, block.sparse.indices[entry]] = 0


def by_blocks(
    compute: Callable[[Array], Block], block_size: int, rows: Array, answer: Callable[[RowBlock, Array], object]
) -> None:
    """``rows`` has the row that each question needs. ``answer`` gets each block, and which rows it holds."""
    indptr, order = group(rows, int(rows.max()) + 1)
    distinct = np.flatnonzero(np.diff(indptr)).astype(np.int32)
    indptr = np.append(indptr[distinct], len(rows))

    def serve(start: int, stop: int) -> None:
        block = split_block(compute(distinct[start:stop]), stop - start)
        answer(RowBlock(*block, indptr[start : stop + 1], order), distinct[start:stop])

    spread(serve, len(distinct), block_size)
