"""A law given as a mapping from each outcome to its probability."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.precision import Precision
from esseen.studies.sample import Sample
from esseen.studies.values.flattening import TEXT, Form
from esseen.studies.values.outcomes import hashable, text_of

_ROUNDING = 1e-6


class Outcomes:
    """Numbers are put in order. Other outcomes keep that of the mapping.

    They `are_objects` unless they are all numbers, all texts, or all tuples of those of one length.
    """

    def __init__(self, table: Mapping[Any, Any]) -> None:
        try:
            probabilities = np.array(list(table.values()), dtype=np.float64)
        except (TypeError, ValueError):
            raise UsageError("A law as a mapping has outcomes for keys, and probabilities for values.") from None
        self._form = Form()
        self.are_objects = not _are_alike(table)
        self._texts = {key: text_of(key) for key in table} if self.are_objects else {}
        rows = np.array([self._form.array(self._texts.get(key, key)) for key in table])
        total = float(probabilities.sum())
        if probabilities.ndim != 1 or not (probabilities >= 0).all() or not abs(total - 1) <= _ROUNDING:
            raise UsageError(
                f"The law's probabilities must be 0 or more and sum to 1, but they sum to {total:.9g}"
                f"{', and one is negative' if (probabilities < 0).any() else ''}. Divide weights by their sum."
            )
        self.are_tuples = rows.ndim > 1
        self.are_ordered = rows.ndim == 1 and not self._form.texts
        order = rows.argsort() if self.are_ordered else np.arange(len(rows))
        order = order[probabilities[order] > 0]
        keys = list(table)
        self.keys = [keys[index] for index in order]
        self.probabilities = probabilities[order] / total
        self._rows = rows[order].reshape(len(order), -1)

    def matched(self, outcome: Any) -> str:
        """The text of the key that equals an outcome, or else the outcome's own."""
        outcome = hashable(outcome)
        return (self._texts.get(outcome) if isinstance(outcome, Hashable) else None) or text_of(outcome)

    def numbered(self, sample: Sample) -> Floats:
        """The place of each draw among the outcomes, or -1 if it is none of them."""
        import pandas as pd  # It takes a third of a second to import.

        values = sample.estimate.reshape(len(sample.estimate), -1)
        of_texts = sample.dtype == TEXT
        only_texts = self._form.texts.keys() >= set(self._rows[:, 0].tolist())
        if values.shape[1] != self._rows.shape[1] or (not self._form.texts if of_texts else only_texts):
            raise UsageError(
                f"The law's outcomes are such as {reprlib.repr(self.keys[0])}, but the subject returns such as "
                f"{shown(sample, 0)}. Give both the same form."
            )
        rows = self._rows
        if not self._form.texts:
            precision = Precision.of(sample.dtype, sample.precision)
            rows = precision.rounded(rows)
            columns = [_snapped(drawn, listed, precision) for drawn, listed in zip(values.T, rows.T, strict=True)]
            values = np.column_stack(columns)
        known, drawn = (pd.MultiIndex.from_arrays(list(each.T + 0.0)) for each in (rows, values))
        if not known.is_unique:
            raise UsageError("Two of the law's outcomes are the same at the precision of the draws. Merge them.")
        return np.asarray(known.get_indexer(drawn), dtype=np.float64)


def _are_alike(keys: Iterable[Any]) -> bool:
    try:
        arrays = [np.asarray(key) for key in keys]
    except ValueError:
        return False
    are_plain = all(array.dtype.kind in "biufU" and array.size for array in arrays)
    return are_plain and len({array.shape for array in arrays}) <= 1


def _snapped(values: Floats, outcomes: Floats, precision: Precision) -> Floats:
    """Each value as the nearest outcome, if arithmetic on numbers of their size could have made it of that."""
    outcomes = np.unique(outcomes)
    nearest = outcomes[(outcomes[1:] / 2 + outcomes[:-1] / 2).searchsorted(values)]
    if (outcomes % 1).any():
        room = precision.slack_of_a_sum(np.abs(outcomes).max())
    else:
        # Whole numbers are computed exactly.
        room = np.minimum(precision.slack(nearest), 0.25)
    return np.where(np.abs(values - nearest) <= room, nearest, values)


def shown(sample: Sample, row: int) -> str:
    """One of the intact replicates, or of its component."""
    values = sample.estimate[row : row + 1]
    if sample.component is not None:
        value: Any = sample.form.texts.get(values[0], values[0].item()) if sample.dtype == TEXT else values[0].item()
    else:
        restored = sample.form.restored(values)
        value = (
            {name: part[0].tolist() for name, part in restored.items()}
            if isinstance(restored, dict)
            else restored[0].tolist()
        )
    return reprlib.repr(value).replace(".0,", ",").replace(".0]", "]").removesuffix(".0")
