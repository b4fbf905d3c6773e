"""Finds out whether stored replicates are the subject's, by calling it again on a few of their streams."""

from collections.abc import Iterable, Mapping

import numpy as np

from esseen.studies.replicates.calls import Caller, Span
from esseen.studies.replicates.store import Store
from esseen.studies.sample import Size

_MOST_REPLAYED = 32


def spot_check(store: Store, size: Size, stride: int, first: int = 0) -> list[Span]:
    """The streams to call again, from `first` on: the first that broke or else the most extreme, and one in 64."""
    rows = store.rows(first * stride, store.count)
    extreme = 0
    if rows.fields:
        values = next(iter(rows.fields.values())).reshape(rows.count, -1)[:, 0]
        with np.errstate(all="ignore"):
            extreme = int(np.argmax(np.where(rows.broken(), np.inf, np.abs(values - values[0]))))
    more = min(rows.count // 64, _MOST_REPLAYED) // stride
    return [Span(size, first + extreme // stride, 1), *([Span(size, first, more)] if more > 0 else [])]


def usual_spans(store: Store, size: Size, stride: int) -> list[Span]:
    """The last stream, and a spot check unless that one is a whole block.

    The last comes first, since a subject that keeps a value for its next call cannot repeat the call just made.
    """
    return [
        Span(size, store.count // stride - 1, 1),
        *(spot_check(store, size, stride) if stride < _MOST_REPLAYED else ()),
    ]


def repeats(caller: Caller, stores: Mapping[Size, Store], spans: Iterable[Span]) -> bool:
    for span in spans:
        first = span.first * caller.stride
        for part in caller.draw(span).parts:
            end = first + part[span.size].count
            if not all(stores[size].holds(first, rows) for size, rows in part.items()):
                return False
            first = end
    return True
