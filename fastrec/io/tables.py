"""A file with a row for each pair, in any format, to its columns by role."""

from collections.abc import Mapping

import pandas as pd

from fastrec.data.columns import OPTIONAL, Column, assign_roles, pick_columns, warn_of_unclaimed
from fastrec.data.rows import complete_rows
from fastrec.io.delimited import read_columns
from fastrec.io.dialect import NUMBER, naming, roles_by_order, sniff
from fastrec.io.fields import as_ids, as_numbers, is_text
from fastrec.io.source import Source
from fastrec.io.typed_files import read_frame


def read_table(source: Source, roles: Mapping[str, Column], may_be_blank: str | None = None) -> dict[str, pd.Series]:
    """The complete rows, labelled by their numbers. Rows that are blank in the role ``may_be_blank`` are left out."""
    options, separator = source.options, None
    if source.format == "text":
        dialect = sniff(source, naming(roles))
        names, separator = dialect.names, dialect.separator
        found = assign_roles(names, roles) if names else roles_by_order(dialect, roles, options.layout)
        read = read_columns(source, dialect, {number: role for role, number in found.items()})
        if names:
            first = dialect.rows[0].fields + [""] * len(names)
            warn_of_unclaimed(roles, found, names, [bool(NUMBER.fullmatch(field)) for field in first])
        columns = {role: read[number] for role, number in found.items()}
    else:
        columns = pick_columns(read_frame(source), roles)
    if may_be_blank:
        columns = {role: column[columns[may_be_blank].notna()] for role, column in columns.items()}
    columns = complete_rows(columns, options.missing)
    for role, column in columns.items():
        if role not in (*OPTIONAL, "date"):
            columns[role] = as_ids(column, options) if separator else typed_ids(column, source)
        elif separator and is_text(column) and (role == "rating" or (role == "time" and _is_count(column))):
            columns[role] = as_numbers(column, role, options, separator, "mend it")
    return columns


def _is_count(times: pd.Series) -> bool:
    """Whether times are numbers with a decimal comma or grouped digits, which nothing later would read."""
    return bool(times.iloc[:100].astype(str).str.fullmatch(r"\d+,\d+|\d{1,3}([\s.,]\d{3})+([.,]\d+)?").any())


def typed_ids(column: pd.Series, source: Source) -> pd.Series:
    """The ids of a format that has types keep them, unless strings are asked for."""
    return column.astype("string") if source.options.ids == "string" else column
