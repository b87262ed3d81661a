"""From the pieces of an older model file to today's. What a format lacks altogether, ``_migrate`` learns."""

import numpy as np

from fastrec.core.estimator import saved_name
from fastrec.core.pieces import Pieces, require, users_own_fields


def from_format_1(cls: type, pieces: Pieces) -> None:
    arrays = pieces.arrays
    if "EASE" in map(saved_name, cls.__mro__):  # its weights were padded to a multiple of 16
        n_items = len(pieces.plain.get("item_ids_") or arrays["item_ids_"])
        require(arrays["weights_"].shape == (-(-n_items // 16) * 16,) * 2, "the weights do not match the items")
        arrays["weights_"] = arrays["weights_"][:n_items, :n_items].copy()
    for name in users_own_fields(cls):
        if f"{name}.indptr" in arrays and arrays[f"{name}.indptr"].dtype == np.int32:  # SciPy's offsets
            pieces.plain[name] = {"scipy": "csr_matrix"}
            arrays[f"{name}.indptr"] = arrays[f"{name}.indptr"].astype(np.int64)
