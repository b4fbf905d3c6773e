"""Finds out whether a subject repeats its replicates, later or in another process, by calling it on a few streams.

One that keeps a generator of its own, or depends on something that the other process lacks, does not. Replicates from
both would then be copies of each other, or come from two different subjects.
"""

import math
from collections.abc import Sequence

import numpy as np

from esseen.studies.calls import Caller, Span
from esseen.studies.outcomes import agree
from esseen.studies.repeats import signatures
from esseen.studies.sample import Size
from esseen.studies.store import Rows, Store

_CHANCE = 1e-9
MOST_WITNESSES = 32
_MOST_CONSIDERED = 2**16


def choose(store: Store, stride: int) -> list[int]:
    """The streams with the rarest values, until fresh draws would match them all with probability below 1e-9.

    The latest comes first, since a generator with a fixed seed of its own would repeat them in their first order.
    """
    streams = min(store.count // stride, max(_MOST_CONSIDERED // stride, 1))
    count = streams * stride
    values = sum((signatures(array.reshape(count, -1)) for array in store.fields(count).values()), np.zeros(count))
    _, kinds, occurrences = np.unique(values, return_inverse=True, return_counts=True)
    surprise = np.log(count / occurrences[kinds]).reshape(streams, stride).sum(axis=1)
    rarest = np.argsort(-surprise, kind="stable")[:MOST_WITNESSES]
    enough = np.searchsorted(np.cumsum(surprise[rarest]), -math.log(_CHANCE)) + 1 if surprise.any() else 1
    return sorted(rarest[:enough].tolist(), reverse=True)


def to_replay(store: Store, size: Size, stride: int) -> list[Span]:
    """The last stream. If a stream is a few replicates, also one with an extreme value, and one in 64 but at most 32.

    The last comes first, since a subject that keeps a value for its next call cannot repeat the call just made.
    """
    streams = store.count // stride
    spans = [Span(size, streams - 1, 1)]
    if stride < MOST_WITNESSES and (fields := store.fields(store.count)):
        values = next(iter(fields.values())).reshape(store.count, -1)[:, 0]
        with np.errstate(all="ignore"):
            spans.append(Span(size, int(np.argmax(np.abs(values - values[0]))) // stride, 1))
        spans.append(Span(size, 0, max(min(store.count // 64, MOST_WITNESSES) // stride, 1)))
    return spans


def testify(caller: Caller, size: Size, streams: Sequence[int]) -> list[Rows]:
    return [caller.draw(Span(size, stream, 1)).parts[0][size] for stream in streams]


def confirm(store: Store, streams: Sequence[int], testimony: Sequence[Rows], exactly: bool) -> bool:
    return all(
        agree(rows.fields, store.rows(stream * rows.count, (stream + 1) * rows.count).fields, exactly)
        for stream, rows in zip(streams, testimony, strict=True)
    )
