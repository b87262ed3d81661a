import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import fastrec as fr
from fastrec.data import attributes

TABLE = {"userId": [2, 1, 1], "Movie_ID": ["b", "b", "a"], "RATING": [0.0, -1.5, 4.0], "timestamp": [30, 20, 10]}
SORTED = [[1, "a", 4.0, 10], [1, "b", -1.5, 20], [2, "b", 0.0, 30]]


def rows(ratings):
    return ratings.to_frame().astype(object).to_numpy().tolist()


def categorical(table):
    return pd.DataFrame(table).astype({"Movie_ID": pd.CategoricalDtype(["z", "b", "a"]), "userId": "UInt8"})


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table, categorical])
def test_frames(make):
    ratings = fr.Ratings(make(TABLE))
    assert rows(ratings) == SORTED and (len(ratings), ratings.n_users, ratings.n_items) == (3, 2, 2)
    assert ratings.to_csr().nnz == 3 and ratings.items.tolist() == ["a", "b"]


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok"])
def test_sparse_matrices(layout):
    matrix = scipy.sparse.coo_array(([5, 2], ([3, 0], [1, 2])), (5, 4)).asformat(layout)
    assert rows(fr.Ratings(matrix)) == [[0, 2, 2], [3, 1, 5]] and fr.Ratings(matrix).to_csr().shape == (5, 4)


def test_a_broken_sparse_matrix_reaches_no_kernel():
    matrix = scipy.sparse.csr_matrix(np.eye(3))
    matrix.indices[1] = 10**6
    with pytest.raises(ValueError):
        fr.Ratings(matrix)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f8"])
def test_arrays_are_neither_changed_nor_shared(dtype):
    columns = {"user": np.array([1, 2], dtype), "item": np.array([3, 4], dtype), "rating": np.float32([1, 2])}
    columns["user"].flags.writeable = False
    ratings = fr.Ratings(columns)
    columns["item"][0] = columns["rating"][0] = ratings.to_csr().data[0] = 9
    assert rows(ratings) == [[1, 3, 1], [2, 4, 2]]


def test_integers_of_any_size():
    for ids in ([2**64 - 1, 2**63], [-(2**63), 2**63 - 1], [10**30, 5]):
        assert fr.Ratings({"user": ids, "item": [1, 1]}).users.tolist() == sorted(ids)


@pytest.mark.parametrize(
    ("how", "timed", "expected"), [("last", True, 1), ("last", False, 4), ("mean", True, 7 / 3), ("sum", True, 7)]
)
def test_duplicates(how, timed, expected):
    table = {"user": [1, 1, 2, 1], "item": [1, 1, 1, 1], "rating": [2, 1, 5, 4], "time": [9, 9, 0, 3]}
    with pytest.warns(UserWarning, match="2 of the rows repeat"):
        ratings = fr.Ratings(table, duplicates=how, time=None if timed else False)
    assert ratings.to_frame()["rating"].tolist() == pytest.approx([expected, 5]) and ratings.n_duplicates == 2
    with pytest.raises(ValueError, match=r"\(1, 1\)"):
        fr.Ratings(table, duplicates="error")


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"RATING": [1, np.nan, 2]}, ValueError, "rating is missing in row 1; pass missing='drop'"),
        ({"RATING": [1, 2, np.inf]}, ValueError, "row 2 is inf"),
        ({"RATING": [1, 1e300, 2]}, ValueError, "row 1"),
        ({"RATING": [1, "good", 2]}, ValueError, "row 1 is 'good'"),
        ({"userId": [1, None, 2]}, ValueError, "user id is missing in row 1"),
        ({"Movie_ID": ["a", "b", ""]}, ValueError, "item id is missing in row 2"),
        ({"userId": [1, "1", 2]}, TypeError, "all integers or all strings"),
        ({"userId": [1, 1.5, 2]}, TypeError, "1.5"),
        ({"timestamp": [1, None, 2]}, ValueError, "time is missing in row 1"),
        (dict.fromkeys(TABLE, ()), ValueError, "empty"),
    ],
)
def test_bad_tables(change, error, cause):
    with pytest.raises(error, match=cause):
        fr.Ratings(TABLE | change)


def test_unusual_names():
    table = {"who": [1], "what": [2], "points": [3]}
    with pytest.raises(ValueError, match="pass user="):
        fr.Ratings(table)
    with pytest.warns(UserWarning, match="rating='points'"):
        assert fr.Ratings(table, user="who", item="what").is_implicit
    assert rows(fr.Ratings(table, user="who", item=1, rating="points")) == [[1, 2, 3]]


def test_attributes_are_matched_by_id():
    ratings = fr.Ratings(TABLE, user_attributes=pl.DataFrame({"age": [50, 20], "user_id": [9, 1]}))
    assert ratings.user_attributes["age"].to_dict() == {1: 20, 9: 50}
    for index, error in ((["1"], TypeError), ([1, 1], ValueError), ([77], ValueError)):
        with pytest.raises(error):
            fr.Ratings(TABLE, user_attributes=pd.DataFrame({"age": 1}, index))


@pytest.mark.parametrize("name", ["user_id", "userId", "id"])
def test_row_numbers_never_become_ids(name):
    people = pd.DataFrame({name: [1, 2, 3, 4], "age": [10, 20, None, 40]})
    for frame in (people.dropna(), people[people["age"] > 0], people.sample(frac=1, random_state=1)):
        assert fr.Ratings(TABLE, user_attributes=frame).user_attributes["age"].dropna().to_dict() == {
            1: 10,
            2: 20,
            4: 40,
        }


def test_attribute_ids_under_another_name():
    games, plays = pd.DataFrame({"game": [2, 3, 1], "genre": ["go", "race", "chess"]}), {"user": 1, "item": [1, 2]}
    for frame in (games, games.iloc[[2, 0]], games.rename(columns={"game": "game_id"})):
        with pytest.raises(ValueError, match=r"frame\.set_index\('game"):
            fr.Ratings(plays, item_attributes=frame)
    with pytest.raises(ValueError, match="rows count from 0"):
        fr.Ratings(plays, item_attributes=games[["genre"]])
    assert (
        fr.Ratings({"user": 1, "game": [1]}, item="game", item_attributes=games).item_attributes["genre"][1] == "chess"
    )
    tracks = pd.DataFrame({"artist_id": [1, 1], "genre": ["pop", "ska"]}, [2, 1])
    assert fr.Ratings(plays, item_attributes=tracks).item_attributes["genre"][1] == "ska"


def test_polars_frames_with_lists_of_strings():
    ratings = fr.Ratings(
        pl.DataFrame(TABLE | {"notes": [["a"], [], None]}),
        item_attributes=pl.DataFrame({"item": ["a"], "genres": [["x", "y"]]}),
    )
    assert rows(ratings) == SORTED and list(ratings.item_attributes.loc["a", "genres"]) == ["x", "y"]


def test_the_encoding_of_attributes():
    frame = pd.DataFrame(
        {"age": [20, 40, None, 20], "sex": ["F", "F", None, "M"], "genres": [["a", "b"], [], None, ["b", "a"]]}
    )
    tree = attributes.learn_tree(frame)
    assert attributes.leaf_names(tree) == ["age < 40", "40 ≤ age", "sex = F", "genres = a", "genres = b"]
    expected = [[1, 0, 0, 1, 1], [0, 1, 1, 0, 0], [0] * 5, [0] * 5]
    assert attributes.encode(tree, frame, pd.Index([3, 1, 2, 99])).tolist() == expected
    assert attributes.encode_one(tree, {"age": 99, "sex": "?", "genres": "b"}).tolist() == [[0, 1, 0, 0, 1]]
    scaled = attributes.encode(attributes.learn_tree(frame, "number"), frame, frame.index)[:, 0]
    assert scaled.tolist() == pytest.approx([-(0.5**0.5), 2**0.5, 0, -(0.5**0.5)])
    with pytest.raises(ValueError, match="'age' takes numbers"):
        attributes.encode_one(tree, {"age": "young"})


def test_synthetic_data():
    ratings = fr.datasets.synthetic("ml-100k")
    assert (len(ratings), ratings.n_users, ratings.n_items) == (
        100_000,
        943,
        1682,
    ) and ratings.matrix.degrees.min() >= 20
    assert not ratings.to_frame().duplicated(["user", "item"]).any()
    assert ratings.to_frame().equals(fr.datasets.synthetic().to_frame())
    assert not ratings.to_frame().equals(fr.datasets.synthetic(random_state=1).to_frame())
    assert len(fr.datasets.synthetic((5, 4, 20))) == 20
    assert (ratings.sample(users=10).n_users, len(ratings.sample(ratings=0.25))) == (10, 25_000)
    with pytest.raises(ValueError, match="from 5 to 20 ratings"):
        fr.datasets.synthetic((5, 4, 21))


def test_the_skew_at_ten_million():
    matrix = fr.datasets.synthetic("ml-10m").matrix
    assert np.square(matrix.column_degrees).sum() == pytest.approx(7.6e10, rel=0.2)
    assert np.square(matrix.degrees).sum() == pytest.approx(5.2e9, rel=0.2)


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "category"])
def test_long_columns_of_text_ids_come_back_as_they_were(dtype):
    cells = np.random.default_rng(0).permutation(500 * 400)[:150_000]
    frame = pd.DataFrame({"user": [f"u{n // 400}" for n in cells], "item": [f"é{n % 400}" for n in cells]})
    typed = frame.astype(dtype)
    found = fr.Ratings(typed).to_frame()[["user", "item"]]
    assert found.to_numpy().tolist() == sorted(frame.to_numpy().tolist())
    typed.loc[77, "item"] = None
    with pytest.raises(ValueError, match="row 77"):
        fr.Ratings(typed)
