"""Which rows of two groups come from the same simulated data set."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from esseen.errors import UsageError
from esseen.files.table import Table

Rows = NDArray[np.intp]

USUAL_NAMES = ("replicate", "replication", "rep", "repno", "dataset", "simulation", "sim", "seed")


@dataclass(frozen=True)
class Pairing:
    """`ids` has each row's rank among the values of the column that names the replicates, if there is one."""

    column: str | None = None
    ids: Rows | None = None

    def ordered(self, rows: Rows) -> Rows:
        return rows if self.ids is None else rows[np.argsort(self.ids[rows])]

    def pairs(self, first: Rows, second: Rows) -> tuple[Rows, Rows] | None:
        """The places in each of the replicates that both have, or None if that is not sure.

        Without ids it is sure only if the two take turns all the way. Blocks may each have been sorted.
        """
        if self.ids is not None:
            return np.intersect1d(self.ids[first], self.ids[second], assume_unique=True, return_indices=True)[1:]
        early, late = sorted([first, second], key=lambda rows: rows[0])
        if len(early) == len(late) and (early <= late).all() and (late[:-1] < early[1:]).all():
            return np.arange(len(first)), np.arange(len(second))
        return None


def find_pairing(table: Table, groups: Mapping[str, Rows], stated: str | None, usual: list[str]) -> Pairing:
    """By the stated column, or else by the first with a usual name whose values recur, but never within a group."""
    if stated:
        return Pairing(stated, _ids(table, groups, stated))
    for name in usual:
        with contextlib.suppress(UsageError):
            if (ids := _ids(table, groups, name)).max() + 1 < len(ids):
                return Pairing(name, ids)
    return Pairing()


def _ids(table: Table, groups: Mapping[str, Rows], column: str) -> Rows:
    codes, texts = table.texts(column)
    for name, rows in groups.items():
        if len(again := rows[pd.Series(codes[rows]).duplicated()]):
            problem = f"{texts[codes[again[0]]]!r} comes a second time in {name!r}. Delete the repeat, or add a --by."
            raise table.refusal(column, table.frame.index[again[0]], problem)
    # Shorter ones first, so that 9 precedes 10.
    order = pd.DataFrame({"length": texts.str.len(), "text": texts}).sort_values(["length", "text"]).index
    return np.argsort(order.to_numpy())[codes]
