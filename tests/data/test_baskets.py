import io

import pandas as pd
import pytest

import fastrec as fr


@pytest.mark.parametrize(("tea", "jam"), [("tea", "jam"), (8, 7)])
def test_blanks_that_pad_lists_are_no_items(tea, jam):
    lists = pd.read_csv(io.StringIO(f"{tea},{jam}\n{tea},\n,\n"), header=None).values.tolist()
    assert list(fr.Baskets(lists)) == [[jam, tea], [tea], []]


def test_groups():
    frame = pd.DataFrame(
        {"user": [2, 1, 1, None, 1], "day": [1, 1, 2, 1, 1], "product": list("abcde")}, [5, 5, 3, 2, 1]
    )
    by_user, by_day = frame.groupby("user"), frame.groupby(["user", "day"])
    assert list(fr.Baskets(by_user)) == list(fr.Baskets(by_user["product"])) == [["b", "c", "e"], ["a"]]
    assert list(fr.Baskets(by_day["product"])) == [["b", "e"], ["c"], ["a"]]


def test_what_was_not_bought_is_in_no_basket():
    table = {"user": [1, 1, 2], "item": [7, 8, 8]}
    assert list(fr.Baskets(fr.Ratings(table | {"rating": [1, 0, 1]}))) == [[7], [8]]
    assert list(fr.Baskets(fr.Ratings(table | {"rating": [5, 0, 1]}))) == [[7, 8], [8]]
