"""The data that benchmarks run on: public sets, their synthetic stand-ins, awkward shapes, and fresh ones."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastrec as fr
from fastrec.cli.inputs import load_data
from fastrec.io.download import find_local

TINY = "synthetic:120x80x3000"


class Workload(NamedTuple):
    """Ratings, and a random 90/10 split of them."""

    name: str
    ratings: Any
    train: Any
    test: Any


def _shop() -> Any:
    """100,000 customers and about 300,000 items, most bought once or twice, with a few bestsellers by aisle."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(100_000), rng.geometric(1 / 8, 100_000))
    bestsellers = users % 50 * 100 + np.minimum(rng.geometric(0.08, len(users)), 99)
    items = np.where(rng.random(len(users)) < 0.3, bestsellers, rng.integers(5_000, 420_000, len(users)))
    frame = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    level = 4 + rng.normal(0, 0.5, 100_000)[frame["user"]] + rng.normal(0, 0.4, 420_000)[frame["item"]]
    return fr.Ratings(frame.assign(rating=np.clip(np.rint(level + rng.normal(0, 0.8, len(frame))), 1, 5)))


def _narrow() -> Any:
    """25,000 users and 100 items, 72% full, with continuous ratings from -10 to 10."""
    frame = fr.datasets.synthetic((25_000, 100, 1_800_000)).to_frame()
    jitter = np.random.default_rng(0).uniform(-2, 2, len(frame))
    return fr.Ratings(frame.assign(rating=((frame["rating"] - 3) * 4 + jitter).round(2)))


def _strings() -> Any:
    """Ids of about 60 characters."""
    frame = fr.datasets.synthetic((5_000, 3_000, 500_000)).to_frame()
    prefix = "urn:example:shop:europe:catalogue:2f1c9a7e-41d3-4b6f:"
    return fr.Ratings(frame.assign(**{name: prefix + frame[name].astype(str) for name in ("user", "item")}))


# Defaults and kernels were mended against these, so they guard against a relapse and prove nothing new.
AWKWARD = {
    "awkward:500-ratings": lambda: fr.datasets.synthetic((40, 30, 500)),
    "awkward:shop": _shop,
    "awkward:narrow": _narrow,
    "awkward:wide": lambda: fr.datasets.synthetic((1_500, 40_000, 600_000)),
    "awkward:strings": _strings,
}


FRESH_SIZES = {"small": (3, 4), "medium": (4.5, 5.3), "large": (6, 6.5)}  # powers of ten of the ratings


def _fresh(seed: int, size: str) -> Any:
    """A shape, a kind of feedback and a kind of id that are all drawn from the seed."""
    rng = np.random.default_rng([seed, list(FRESH_SIZES).index(size)])
    n_ratings = int(10 ** rng.uniform(*FRESH_SIZES[size]))
    cells, aspect = n_ratings * 10 ** rng.uniform(0.8, np.log10(n_ratings) / 2.2), 10 ** rng.uniform(-0.7, 1.2)
    shape = max(20, int((cells * aspect) ** 0.5)), max(40, int((cells / aspect) ** 0.5)), n_ratings
    ratings = fr.datasets.synthetic(shape, random_state=int(rng.integers(2**31)))
    frame, attributes = ratings.to_frame(), ratings.item_attributes
    feedback = rng.choice(["stars", "stars", "continuous", "clicks"])
    frame["rating"] = (
        1
        if feedback == "clicks"
        else frame["rating"] + rng.uniform(-0.5, 0.5, len(frame)).round(2) * (feedback == "continuous")
    )
    if rng.random() < 0.5:
        frame, attributes = (
            frame.assign(user="u" + frame["user"].astype(str), item="sku-" + frame["item"].astype(str)),
            attributes.rename("sku-{}".format),
        )
    return fr.Ratings(frame, item_attributes=attributes)


def expanded(name: str, seed: int | None) -> list[str]:
    """The inputs that a name stands for."""
    if name == "fresh":
        return [f"fresh:{seed}:{size}" for size in FRESH_SIZES if seed is not None]
    return list(AWKWARD) if name == "awkward" else [name]


def _orders() -> Any:
    """Online Retail's rows with a customer and a positive quantity."""
    rows = pd.read_csv(extra_file("online-retail/online-retail.csv.gz"), dtype={"StockCode": str})
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"] > 0)]
    texts = rows.groupby("StockCode")[["Description"]].first().rename(columns={"Description": "title"})
    return fr.Ratings(
        rows, user="CustomerID", item="StockCode", rating=False, item_attributes=texts.rename_axis("item")
    )


def _beauty() -> Any:
    items = fr.read_attributes(extra_file("amazon-beauty/items.csv"))
    return fr.read_ratings(extra_file("amazon-beauty/sequences.txt"), layout="lists", item_attributes=items)


# Public logs that fastrec cannot download, under FASTREC_DATA.
LOGS = {
    "gowalla": lambda: fr.read_ratings(extra_file("gowalla/train.txt"), layout="lists", time=False),
    "online-retail": _orders,
    "beauty": _beauty,
}


def gowalla_split() -> tuple[Any, Any]:
    return LOGS["gowalla"](), fr.read_ratings(extra_file("gowalla/test.txt"), layout="lists", time=False)


def real_or_synthetic(name: str) -> str:
    """A MovieLens set's name if it is on this machine, and otherwise its labelled stand-in's."""
    return name if find_local(name) else f"synthetic:{name}"


DESCRIPTIONS: dict[str, str] = {}  # of all that was loaded


@functools.lru_cache(maxsize=10)
def load(name: str, **file_options: Any) -> Workload:
    if name.startswith("fresh:"):
        ratings = _fresh(int(name.split(":")[1]), name.split(":")[2])
    else:
        ratings = (AWKWARD | LOGS)[name]() if name in AWKWARD | LOGS else load_data(name, file_options)
    DESCRIPTIONS[Path(name).name] = repr(ratings)
    return Workload(Path(name).name, ratings, *fr.split.random(ratings, 0.1))


def extra_file(relative: str) -> Path:
    """A data file that fastrec cannot download, and that the user has put under ``FASTREC_DATA``."""
    path = Path(os.environ.get("FASTREC_DATA", "."), relative)
    if not path.is_file():
        raise FileNotFoundError(f"{relative} is not under FASTREC_DATA")
    return path
