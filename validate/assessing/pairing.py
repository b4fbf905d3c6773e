"""Which rows of two groups come from the same simulated data set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from esseen.files.table import Table

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Pairing:
    """`ids` has each row's rank among the values of the column that names the replicates, if there is one."""

    column: str | None = None
    ids: Rows | None = None

    def ordered(self, rows: Rows) -> Rows:
        return rows if self.ids is None else rows[np.argsort(self.ids[rows])]


def find_pairing(table: Table, groups: Mapping[str, Rows], stated: str | None) -> Pairing:
    """Pair the rows by the column that the user has named, if any."""
    return Pairing(stated, _ids(table, groups, stated)) if stated else Pairing()


def _ids(table: Table, groups: Mapping[str, Rows], column: str) -> Rows:
    codes, texts = table.texts(column)
    for name, rows in groups.items():
        if len(again := rows[pd.Series(codes[rows]).duplicated()]):
            problem = f"{texts[codes[again[0]]]!r} comes a second time in {name!r}. Delete the repeat, or add a --by."
            raise table.refusal(column, table.frame.index[again[0]], problem)
    # Shorter ones first, so that 9 precedes 10.
    order = pd.DataFrame({"length": texts.str.len(), "text": texts}).sort_values(["length", "text"]).index
    return np.argsort(order.to_numpy())[codes]
