"""The sparse ARFF files of the PREA toolkit: a row for each user, and a column for each item."""

import re

import numpy as np
import pandas as pd

_CELL = re.compile(r"""(\d{1,9}) +['"]?([^,'"]+?)['"]? *(?:,\s*|$)""")


def read_arff(text: str) -> pd.DataFrame:
    """Column 0 holds the user. A column for each item's rating follows, and then maybe one for each date."""
    header, *body = re.split(r"(?im)^@data\s*$", text, maxsplit=1)
    kinds = [kind.lower() for kind in re.findall(r"(?im)^@attribute\s.*\s(\S+)\s*$", header)][1:]
    n_items = sum(kind in ("numeric", "real", "integer") for kind in kinds)
    lines = [line.strip() for line in "".join(body).splitlines() if line.strip() and not line.startswith("%")]
    if not lines or len(kinds) not in (n_items, 2 * n_items):
        raise ValueError("This is not PREA's ARFF: expected a user, ratings and maybe dates, and then @DATA")
    rows = []
    for line in lines:
        if line[0] + line[-1] != "{}" or _CELL.sub("", line[1:-1].strip()):
            raise ValueError(f"The row {line[:60]!r} is not of the form {{0 user, item rating, ...}}")
        cells = {int(column): value for column, value in _CELL.findall(line[1:-1])}
        if max(cells, default=0) > len(kinds):
            raise ValueError(f"The row {line[:60]!r} has a column that the header does not declare")
        user = cells.pop(0, "0")  # the sparse form leaves out a 0
        rows += [(user, item, cells[item], cells.get(item + n_items)) for item in cells if item <= n_items]
    frame = pd.DataFrame(rows, columns=["user", "item", "rating", "time"])
    if frame["user"].str.fullmatch(r"0|[1-9]\d{0,17}").all():
        frame["user"] = frame["user"].astype(np.int64)
    return frame if len(kinds) > n_items else frame.drop(columns="time")
