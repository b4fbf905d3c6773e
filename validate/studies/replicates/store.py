"""Keeps the replicates drawn at one size, and what went wrong in them."""

import bisect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.studies.values.fields import Fields, agree, broken_rows, is_aside, layout
from esseen.studies.values.flattening import Form, changed_layout
from esseen.studies.values.runs import OF_RUNS

WarningSite = tuple[str, str, int]
"""A warning's category, file and line."""


@dataclass
class Incidents:
    """Exceptions and warnings, by the index of the replicate (of the block's first, if batched).

    The exception has what the replicate did, such as "raised KeyError (a.py:3)", and then its message.
    Each warning has its message first.
    """

    first_exception: tuple[int, str, str] | None = None
    warnings: dict[WarningSite, tuple[str, list[int]]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Any) -> "Incidents":
        raised, warned = stored
        return cls(raised and (*raised, ""), {tuple(place): ("", calls) for place, calls in warned})

    def to_json(self) -> Any:
        """Without the messages, which may hold secrets."""
        raised = self.first_exception
        return raised and raised[:2], [(place, calls) for place, (_, calls) in self.warnings.items()]

    def warned(self, first: int, end: int) -> NDArray[np.bool_]:
        """Which of these replicates warned."""
        warned = np.zeros(end - first, dtype=bool)
        for _, indices in self.between(first, end).warnings.values():
            warned[np.subtract(indices, first)] = True
        return warned

    def add(self, later: "Incidents") -> None:
        self.first_exception = self.first_exception or later.first_exception
        for place, (text, indices) in later.warnings.items():
            self.warnings.setdefault(place, (text, []))[1].extend(indices)

    def between(self, first: int, end: int) -> "Incidents":
        raised = self.first_exception if self.first_exception and first <= self.first_exception[0] < end else None
        warned = {
            place: (text, within)
            for place, (text, indices) in self.warnings.items()
            if (within := indices[bisect.bisect_left(indices, first) : bisect.bisect_left(indices, end)])
        }
        return Incidents(raised, warned)


@dataclass(frozen=True)
class Rows:
    """Consecutive replicates at one size. `fields` is empty if none of them gave a value."""

    count: int
    fields: Fields
    incidents: Incidents
    form: Form

    def broken(self) -> NDArray[np.bool_]:
        return broken_rows(self.fields, self.form) if self.fields else np.ones(self.count, dtype=bool)

    def after(self, replicate: int, first: int) -> "Rows":
        """Those from this replicate on, if the rows begin at the replicate `first`."""
        fields = {key: array[replicate - first :] for key, array in self.fields.items()}
        end = first + self.count
        return Rows(end - replicate, fields, self.incidents.between(replicate, end), self.form)


class Store:
    def __init__(self) -> None:
        self.count = 0
        self.incidents = Incidents()
        self.form = Form()
        self._fields: Fields = {}
        self._broken = np.ones(0, dtype=bool)

    @classmethod
    def holding(cls, rows: Rows) -> "Store":
        """A store of these rows alone, which are not copied."""
        store = cls()
        store.count, store.form, store._fields, store._broken = rows.count, rows.form, rows.fields, rows.broken()
        return store

    def append(self, rows: Rows) -> None:
        fields = self.in_order(rows)
        self.form.add(rows.form)
        if fields and self._fields and layout(fields, 1) != layout(self._fields, 1):
            raise changed_layout(layout(self._fields, 1), layout(fields, 1))
        end = self.count + rows.count
        if end > len(self._broken) or (fields and not self._fields):
            self._grow(1 << (end - 1).bit_length(), self._fields or fields)
        for key, array in fields.items():
            self._fields[key][self.count : end] = array
        self._broken[self.count : end] = rows.broken()
        self.incidents.add(rows.incidents)
        self.count = end

    def in_order(self, rows: Rows) -> Fields:
        """The fields of later rows, with their components in the order of these."""
        order = rows.form.order_of(self.form)
        if order is None:
            return rows.fields
        return {key: a if is_aside(key) and key not in OF_RUNS else a[..., order] for key, a in rows.fields.items()}

    def holds(self, first: int, rows: Rows) -> bool:
        """Whether these are the replicates from `first` on."""
        return agree(self.in_order(rows), self.rows(first, first + rows.count).fields)

    def fields(self, count: int) -> Fields:
        """Read-only views, so that no check can alter what the next one sees."""
        views = {key: array[:count] for key, array in self._fields.items()}
        for view in views.values():
            view.flags.writeable = False
        return views

    def rows(self, first: int, end: int) -> Rows:
        fields = {key: array[first:] for key, array in self.fields(end).items()}
        return Rows(end - first, fields, self.incidents.between(first, end), self.form)

    @property
    def bytes_a_replicate(self) -> int:
        return 1 + sum(array[0].nbytes for array in self._fields.values())

    def broken(self, count: int) -> NDArray[np.bool_]:
        return self._broken[:count]

    def describe_break(self, index: int) -> str:
        """What happened in the first broken replicate."""
        if self.incidents.first_exception and self.incidents.first_exception[0] == index:
            return self.incidents.first_exception[1]
        shown = {key: array[index] for key, array in self._fields.items() if key not in OF_RUNS}
        values = (f"{key} {np.array2string(value, threshold=8)}" for key, value in shown.items())
        return f"returned {', '.join(values) or 'nan'}"

    def _grow(self, capacity: int, like: Fields) -> None:
        grown = {key: np.full((capacity, *array.shape[1:]), np.nan) for key, array in like.items()}
        for key, array in self._fields.items():
            grown[key][: self.count] = array[: self.count]
        self._fields = grown
        self._broken = np.concatenate([self._broken[: self.count], np.ones(capacity - self.count, dtype=bool)])
