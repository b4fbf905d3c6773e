"""Which new study may be a pinned one under another name. That moves no pin: only --accept OLD=NEW does."""

import re
from collections.abc import Mapping, Sequence

from esseen.baselines.pins import Pin, PinStatus


def likely_successors(
    pins: Mapping[str, Pin], studies: Mapping[str, PinStatus], vanished: Sequence[str]
) -> dict[str, str]:
    """For the names of pins, the new study that each may belong to. No study is named twice.

    The pins in question are those that have vanished, and those whose studies may have displaced a new one. Pairs
    within one test come first, then those within one file, and then those whose names differ in the fewest words.
    """
    new = {name: status for name, status in studies.items() if not status.pinned_as}
    holders = [status for status in studies.values() if status.has_other_replicates]
    pairs = [(old, name) for old in vanished for name in new]
    for holder in holders:
        pin = pins[holder.pinned_as]
        pairs += [(holder.pinned_as, name) for name, status in new.items() if _may_have_displaced(holder, pin, status)]
    words = {name: set(re.findall(r"[^\W_]+", name)) for name in (*pins, *new)}

    def remoteness(pair: tuple[str, str]) -> tuple[bool, bool, int]:
        old, name = pair
        before = pins[old].place
        in_one_test = before is not None and before.has_test_of(new[name].place)
        in_one_file = before is not None and before.file == new[name].place.file
        return not in_one_test, not in_one_file, len(words[old] ^ words[name])

    # Of equal pairs the last names go first, since a study that is put in pushes those below it to higher numbers.
    pairs.sort(reverse=True)
    successors: dict[str, str] = {}
    taken = set()
    for old, name in sorted(pairs, key=remoteness):
        if old not in successors and name not in taken:
            successors[old] = name
            taken.add(name)
    return dict(sorted(successors.items()))


def _may_have_displaced(holder: PinStatus, pin: Pin, new: PinStatus) -> bool:
    """Whether the pin that one study holds could be that of a new study, which this run has just pinned.

    Studies are numbered within their test, so one that is put in above another takes its name, and its pin.
    """
    if not (new.fresh and new.fresh.sizes and holder.place.file == new.place.file):
        return False
    if holder.place.test == new.place.test:
        return True
    old = pin.sizes[-1]
    now = new.fresh.sizes[-1]
    is_alike = old.dimension == now.dimension and old.estimator == now.estimator and old.truth in (None, now.truth)
    return is_alike and bool(old.stored)
