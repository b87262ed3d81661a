"""What a model keeps of its users' and items' attributes: the words of each."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from fastrec._checks import unknown_name
from fastrec.core.model import Update
from fastrec.core.state import Part, fitted
from fastrec.data.ids import Ids
from fastrec.data.words import Mentions, Reading, as_matrix, mentions_in, one_row, readings_of
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


class Descriptions(Part):
    readings: dict[str, Reading] = fitted("json")
    vocabulary: Ids = fitted("ids", "words")
    rows: Csr = fitted("csr", "rows", "words")

    @classmethod
    def of(cls, frame: pd.DataFrame | None, ids: Ids) -> Self | None:
        """None if there is no word."""
        if frame is None:
            return None
        readings = readings_of(frame)
        return cls._from_mentions(mentions_in(frame, readings, ids), readings, len(ids))

    @classmethod
    def _from_mentions(cls, mentions: Mentions, readings: dict[str, Reading], n_rows: int) -> Self | None:
        if not len(mentions.rows):
            return None
        vocabulary = Ids.encode(mentions.words, "word")[0]
        return cls(readings=readings, vocabulary=vocabulary, rows=as_matrix(mentions, n_rows, vocabulary))

    def updated(self, places: Array, frame: pd.DataFrame | None, ids: Ids) -> Self | None:
        """Among more ``ids``, in which the old rows are at ``places``. The frame's rows replace theirs."""
        if frame is None:
            every_word = np.arange(len(self.vocabulary))
            rows = self.rows.placed(places, len(ids), every_word, len(every_word))
            return type(self)(readings=self.readings, vocabulary=self.vocabulary, rows=rows)
        readings = readings_of(frame) | self.readings
        new, old_rows = mentions_in(frame, readings, ids), places[self.rows.row_of_entries]
        kept = ~np.isin(old_rows, new.rows)
        old = old_rows[kept], self.vocabulary.values[self.rows.indices[kept]]
        return self._from_mentions(Mentions(*map(np.concatenate, zip(old, new, strict=True))), readings, len(ids))

    @derived
    def _rarities(self) -> Array:
        return 1 + np.log((1 + self.rows.n_rows) / (1 + self.rows.column_degrees))

    def weighed(self, rows: Csr) -> Csr:
        """TF-IDF rows of length 1."""
        rows = rows.with_values(self._rarities[rows.indices])
        return rows.with_values(rows.values / np.repeat(np.sqrt(rows.row_squares()), rows.degrees))

    def of_one(self, attributes: Mapping[str, Any] | None) -> Csr:
        return self.weighed(one_row(attributes or {}, self.readings, self.vocabulary))

    @derived
    def vectors(self) -> Csr:
        return self.weighed(self.rows)


class UserDescriptions(Descriptions):
    vocabulary: Ids = fitted("ids", "user words")
    rows: Csr = fitted("csr", "users", "user words")


class ItemDescriptions(Descriptions):
    vocabulary: Ids = fitted("ids", "item words")
    rows: Csr = fitted("csr", "items", "item words")


def require_known(users: UserDescriptions | None, attributes: Mapping[str, Any]) -> None:
    if users is None:
        raise ValueError("This model was fitted without user attributes, so it cannot use any")
    for name in attributes.keys() - users.readings.keys():
        raise unknown_name("attribute", name, users.readings)


def carried_over(update: Update) -> tuple[UserDescriptions | None, ItemDescriptions | None]:
    """A model's ``user_words_`` and ``item_words_``, with what an update adds."""
    new, users, items = update.new, update.earlier.user_words_, update.earlier.item_words_
    return (
        users.updated(update.users, new.user_attributes, new.user_ids)
        if users
        else UserDescriptions.of(new.user_attributes, new.user_ids),
        items.updated(update.items, new.item_attributes, new.item_ids)
        if items
        else ItemDescriptions.of(new.item_attributes, new.item_ids),
    )
