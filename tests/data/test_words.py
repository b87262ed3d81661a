import numpy as np
import pandas as pd

from fastrec.data.ids import Ids
from fastrec.data.words import mentions_in, readings_of


def test_each_kind_of_column_gives_words():
    columns = {
        "title": ["Green TEA, 50 g", None, "Café crème"],
        "brand": ["A-1", "A-2", None],
        "tags": [["hot drink", "leaf"], [], ["hot drink"]],
        "price": [1.0, 9.0, np.nan],
    }
    frame = pd.DataFrame(columns, [10, 20, 30])
    rows, words = mentions_in(frame, readings_of(frame), Ids(np.array([5, 10, 20]), "item"))
    first = {"title=green", "title=tea", "title=50", "title=g", "brand=A-1", "tags=hot drink", "tags=leaf", "price=0"}
    assert set(words[rows == 1]) == first and set(words[rows != 1]) == {"brand=A-2", "price=1"}
