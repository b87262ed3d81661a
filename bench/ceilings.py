"""How near the main kernels run to what this machine can do, on one thread. Run ``python -m bench.ceilings``."""

import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import fastrec as fr
from bench import report, workloads
from fastrec.evaluation.pages import markdown
from fastrec_kernels.runtime import threads
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.sparse.csr import count_keys


def _seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=6))


def _update_rate(ratings: Any, n_epochs: int) -> float:
    short, long = (_seconds(lambda n=n: fr.LFM(n_epochs=n).fit(ratings)) for n in (1, 1 + n_epochs))  # type: ignore[misc]
    return n_epochs * len(ratings) / (long - short)


def _sgd(ratings: Any) -> tuple[float, float]:
    return _update_rate(ratings, 20), _update_rate(fr.datasets.synthetic((160, 160, 8000)), 1000)


def _top_n(ratings: Any) -> tuple[float, float]:
    model, square = fr.LFM().fit(ratings), np.ones((1500, 1500), np.float32)
    products = ratings.n_users * ratings.n_items * model.n_factors
    return products / _seconds(model.recommend), len(square) ** 3 / _seconds(lambda: square @ square)


def _scatter_rate() -> float:
    keys = np.random.default_rng(0).integers(2000, size=200_000, dtype=np.int32)
    return len(keys) / _seconds(lambda: count_keys(keys, 2000))


def _cooccurrence(ratings: Any) -> tuple[float, float]:
    """The ceiling is the same work on so few columns that a panel stays in the first-level cache."""
    rows = ratings.matrix

    def rate(matrix: Any) -> float:
        product = Product(matrix)
        size = product.block_size
        return rows.n_rows**2 / _seconds(
            lambda: threads.spread(lambda a, b: len(product(matrix.slice_rows(a, b))), rows.n_rows, size)
        )

    return rate(rows), rate(rows._replace(indices=rows.indices % 64))


def _fp_growth(ratings: Any) -> tuple[float, float]:
    baskets = fr.Baskets(ratings.select(ratings.matrix.values >= 4))
    frequent = baskets.by_item.take_rows(np.flatnonzero(baskets.by_item.degrees >= 0.05 * len(baskets)))
    steps = (frequent.column_degrees * (frequent.column_degrees - 1)).sum()  # each path is walked twice
    return steps / _seconds(lambda: fr.frequent_itemsets(baskets, min_support=0.05)), _scatter_rate()


KERNELS = {
    "SGD, 32 factors": (_sgd, "updates", "the same kernel with every row in the first-level cache"),
    "top 10, 32 factors": (_top_n, "multiply-adds", "BLAS on a large square product"),
    "co-occurrence": (_cooccurrence, "pairs of users", "the same kernel with its panel in the first-level cache"),
    "FP-growth at 5%": (_fp_growth, "steps along paths", "a bare counting loop"),
}


@click.command()
@click.option("--out", type=click.Path(path_type=Path), default="results", help="The folder to write to.")
@click.option("--tiny", is_flag=True, help="Run on tiny synthetic data, to see that everything works.")
def main(out: Path, tiny: bool) -> None:
    work, rows = workloads.load(workloads.TINY if tiny else workloads.real_or_synthetic("ml-1m")), []
    with threads.limit(1), threads.blas_limit(1):
        for name, (measure, unit, ceiling) in KERNELS.items():
            # On a shared machine, the best of several turns is the only steady figure.
            reached, possible = np.max([measure(work.ratings) for _ in range(1 if tiny else 5)], axis=0)
            rows.append([name, f"{reached / 1e6:,.0f} million {unit}", ceiling, f"{reached / possible:.0%}"])
    table = markdown(pd.DataFrame(rows, columns=["kernel", "each second", "ceiling", "reached"]))
    report.write_section(
        out / "performance.md", "ceilings", f"One thread, on {work.name}. {report.hardware()}.\n\n{table}"
    )
    click.echo(table)


if __name__ == "__main__":
    main()
