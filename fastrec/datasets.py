"""Public data sets by name, with their attributes and titles, and synthetic data that needs no network.

MovieLens is by GroupLens (Harper and Konstan, 2015), and Last.fm by HetRec 2011 (Cantador, Brusilovsky and
Kuflik). Their licences, in each archive's README, bind whoever downloads them.
"""

import csv
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import checked, unknown_name
from fastrec.data.ratings import Ratings
from fastrec.data.synthetic import synthetic, synthetic_tags
from fastrec.data.tags import Tags
from fastrec.io.download import ARCHIVES, locate
from fastrec.io.readers import read_ratings
from fastrec.io.source import reading
from fastrec.io.tables import read_table
from fastrec.io.tag_files import read_tags

__all__ = ["NAMES", "load", "load_splits", "load_tags", "synthetic", "synthetic_tags"]

NAMES = tuple(ARCHIVES)
_ML_1M_OCCUPATIONS = (
    "other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service",
    "doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer", "programmer",
    "retired", "sales/marketing", "scientist", "self-employed", "technician/engineer", "tradesman/craftsman",
    "unemployed", "writer",
)  # fmt: skip


def _table(path: Path, **options: Any) -> pd.DataFrame:
    """A publisher's side table, as text, indexed by its first column of integers."""
    options = {"header": None, "quoting": csv.QUOTE_NONE, "encoding": "latin-1", **options}
    engine = "python" if options["sep"] == "::" else "c"
    frame = pd.read_csv(path, dtype=str, keep_default_na=False, engine=engine, **options)
    return frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].astype(np.int64))


def _ml_100k_attributes(folder: Path) -> dict[str, pd.DataFrame]:
    users = _table(folder / "u.user", sep="|", names=["user", "age", "sex", "occupation", "zip"])
    movies = _table(folder / "u.item", sep="|")
    names = pd.read_csv(folder / "u.genre", sep="|", header=None)[0].to_numpy(object)
    genres = [names[flags].tolist() for flags in movies.iloc[:, -len(names) :].to_numpy() == "1"]
    return {
        "user_attributes": users.astype({"age": np.int64}),
        "item_attributes": pd.DataFrame({"title": movies[1], "genres": genres}),
    }


def _movies(path: Path, **options: Any) -> pd.DataFrame:
    movies = _table(path, names=["item", "title", "genres"], **options)
    return movies.assign(genres=[[] if "no genres" in text else text.split("|") for text in movies["genres"]])


def _ml_1m_users(folder: Path) -> pd.DataFrame:
    users = _table(folder / "users.dat", sep="::", names=["user", "sex", "age", "occupation", "zip"])
    users["occupation"] = [_ML_1M_OCCUPATIONS[int(code)] for code in users["occupation"]]
    return users.astype({"age": np.int64})[["age", "sex", "occupation", "zip"]]


def _folder(name: str) -> tuple[str, Path]:
    if str(name).lower() not in NAMES:
        raise unknown_name("data set", name, NAMES)
    return name.lower(), locate(name.lower())


def load(name: str) -> Ratings:
    """One of ``NAMES``, from the folder that ``FASTREC_DATA`` names, or else downloaded to the user's cache.

    The ratings of ``lastfm-2k`` are play counts.
    """
    name, folder = _folder(name)
    if name == "ml-100k":
        return Ratings(read_ratings(folder / "u.data"), **_ml_100k_attributes(folder))  # type: ignore[arg-type]
    if name == "ml-1m":
        movies = _movies(folder / "movies.dat", sep="::")
        return read_ratings(folder / "ratings.dat", user_attributes=_ml_1m_users(folder), item_attributes=movies)
    if name == "ml-10m":
        movies = _movies(folder / "movies.dat", sep="::", encoding="utf-8")
        return read_ratings(folder / "ratings.dat", item_attributes=movies)
    if name == "lastfm-2k":
        artists = _table(folder / "artists.dat", sep="\t", header=0, encoding="utf-8")
        return read_ratings(folder / "user_artists.dat", item_attributes=artists["name"].to_frame("title"))
    movies = _movies(folder / "movies.csv", sep=",", header=0, quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
    return read_ratings(folder / "ratings.csv", item_attributes=movies)


def load_tags(name: str) -> Tags:
    """The tag assignments of ``lastfm-2k``, or of a MovieLens set from ``ml-10m`` on, found as by ``load``."""
    if str(name).lower() in ("ml-100k", "ml-1m"):
        raise ValueError(f"{name} has no tags; {', '.join(NAMES[2:])} have")
    name, folder = _folder(name)
    if name == "lastfm-2k":
        return read_tags(folder / "user_taggedartists-timestamps.dat")
    with reading(folder / ("tags.dat" if name == "ml-10m" else "tags.csv")) as source:
        # The tags are free text, and a blank one is no tag.
        return Tags.from_columns(read_table(source, dict.fromkeys(["user", "item", "tag", "time"]), may_be_blank="tag"))


@checked
def load_splits(dataset: Literal["ml-100k"], name: Literal["u", "ua"] = "u") -> list[tuple[Ratings, Ratings]]:
    """The publisher's ``(train, test)`` pairs: five folds for ``"u"``, and one pair for ``"ua"``."""
    folder = locate(dataset)
    attributes = _ml_100k_attributes(folder)

    def read(file: str) -> Ratings:
        part = Ratings(read_ratings(folder / file), **attributes)  # type: ignore[arg-type]
        part.split_kind = "random" if file.endswith(".base") else None  # neither split follows time
        return part

    stems = ["ua"] if name == "ua" else [f"u{fold}" for fold in range(1, 6)]
    return [(read(f"{stem}.base"), read(f"{stem}.test")) for stem in stems]
