"""Reads what subjects return into fields, each an array of doubles."""

import functools
import math
import numbers
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.studies.values.flattening import WANTED, Form, changed_layout, leaves
from esseen.studies.values.labels import labels_of
from esseen.studies.values.runs import OF_RUNS, Run

FIELDS = ("estimate", "se", "lower", "upper", "pvalue", "truth", "control")
Fields = dict[str, Floats]
Returned = float | Fields | dict[str, float] | None
"""What one call of a plain subject gave. None stands for an exception."""
EXTRA = "+"
"""Marks the key of an extra number, which a method of an experiment may return beside its fields."""
# What threaded libraries and other processors change by rounding.
_ROUNDING = 1e-9
# The usual names for the ends of an interval, as in ci_lower or conf.high.
_ENDS = {
    end: rf"(?<![a-z])({words})(?![a-z])"
    for end, words in {"lower": "lower|low|lo|lwr|lcl|lb", "upper": "upper|high|hi|upr|ucl|ub"}.items()
}


class _Numbers(dict[str, float]):
    """Fields that are all plain floats."""


def is_aside(key: str) -> bool:
    """Whether a field has a shape of its own, whatever the estimate's."""
    return key == "control" or key in OF_RUNS or key.startswith(EXTRA)


def plain_fields(outcome: dict[Any, Any], form: Form) -> dict[str, float] | None:
    """The fields of a mapping of floats alone, in a tenth of the time that `read_fields` takes. None for any other."""
    keys = _stored_keys(tuple(outcome), form.takes_extras)
    if not keys or form.parts:
        return None
    for value in outcome.values():
        if not isinstance(value, float):
            return None
    return _Numbers(zip(keys, outcome.values(), strict=True))


@functools.lru_cache(maxsize=256)
def _stored_keys(keys: tuple[Any, ...], takes_extras: bool) -> tuple[str, ...]:
    """Under which names these keys are kept. Empty if they are not those of fields."""
    stored = tuple(key if key in FIELDS or not takes_extras else f"{EXTRA}{key}" for key in keys)
    is_sound = all(key in FIELDS for key in keys) or takes_extras
    if not (is_sound and any(key in FIELDS[:5] for key in keys)):
        return ()
    refuse_misnamed([str(key) for key in keys if key not in FIELDS], "lower" in keys or "upper" in keys)
    return stored


def refuse_misnamed(names: Sequence[str], has_limits: bool, who: str = "A method") -> None:
    """Further numbers that are plainly meant as fields. Left unread, others would be judged in their place."""
    roles = {name: role for name in names if (role := name.lower().replace("_", "")) in FIELDS[:5]}
    ends = {next((name for name in names if re.search(words, name.lower())), ""): end for end, words in _ENDS.items()}
    if len(ends) == 2 and all(ends) and not has_limits:
        roles |= ends
    if roles:
        given, wanted = (" and ".join(map(repr, each)) for each in (roles, roles.values()))
        raise UsageError(
            f"{who} returns {given}, which would not be read as its {' and '.join(roles.values())}. "
            f"Return a dict with the key{'s' if len(roles) > 1 else ''} {wanted}, and no named tuple or other object."
        )


def read_fields(outcome: Any, form: Form, leading: int = 0) -> Fields:
    """Copy an outcome into arrays of one shape. A copy, because a subject may hand back one buffer again and again.

    The first `leading` axes count replicates and sizes. `form` learns what the outcome looked like.
    """
    if isinstance(outcome, Run):
        return outcome.read(form)
    keys = list(outcome.keys()) if hasattr(outcome, "keys") else []
    # A pandas Series or DataFrame is no Mapping, yet with such a label it is plainly meant as one.
    if not ("estimate" in keys or (isinstance(outcome, Mapping) and any(key in FIELDS for key in keys))):
        return {"estimate": form.read(outcome, leading)}
    stored = _stored_keys(tuple(keys), form.takes_extras)
    if not stored:
        raise UsageError(
            f"The subject returned a mapping with the keys {keys}. It must return {WANTED}. Those names are "
            "taken, so call a component something else."
        )
    if "pvalue" in keys and getattr(outcome["pvalue"], "dtype", type(outcome["pvalue"])) == np.dtype(bool):
        raise UsageError("'pvalue' is True or False, but must be the p-value itself. For decisions use probability.")
    is_first = form.parts is None
    given, lacking = _for_all_estimands({key: outcome[key] for key in stored if not is_aside(key)})
    fields = {key: form.read(value, leading) for key, value in given.items()}
    form.note_lacking(lacking, is_first)
    if len({array.shape for array in fields.values()}) > 1:
        raise UsageError(f"The subject returned {layout(fields)}. Give all of them the same shape.")
    if "control" in keys:
        fields["control"] = control = Form().read(outcome["control"], leading)
        if control.shape[:leading] != next(iter(fields.values())).shape[:leading] or not control.size:
            raise UsageError(f"The subject returned {layout(fields)}. Each replicate needs one or more controls.")
    for key, name in zip(keys, stored, strict=True):
        if name.startswith(EXTRA):
            if not isinstance(outcome[key], numbers.Real | np.bool_):
                raise UsageError(
                    f"A method's extra field must be one number, but {key!r} is {reprlib.repr(outcome[key])}."
                )
            fields[name] = np.array(float(outcome[key]))
    return fields


def _for_all_estimands(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The fields with NaN where one of them leaves out a named estimand, and the names that each leaves out."""
    named = {key: dict(value) for key, value in given.items() if hasattr(value, "iloc") and labels_of(value)}
    # Series are vectors with labels, unless they must be matched with mappings or with each other's names.
    if named and (len(named) < len(given) or len({frozenset(each) for each in named.values()}) > 1):
        is_by_name = all(key in named or isinstance(value, Mapping) for key, value in given.items())
        given = given | named if is_by_name else given
    if not isinstance(given.get("estimate"), Mapping):
        return given, {}
    estimates = leaves(given["estimate"])
    filled = dict(given)
    lacking = {}
    for key, value in given.items():
        if key != "truth" and isinstance(value, Mapping) and (own := leaves(value)).keys() < estimates.keys():
            lacking[key] = sorted(estimates.keys() - own.keys())
            filled[key] = {name: own.get(name, np.full(np.shape(each), np.nan)) for name, each in estimates.items()}
    return filled, lacking


def layout(fields: Fields, skip_axes: int = 0) -> str:
    keys = sorted(fields.keys() - OF_RUNS, key=_place)
    return ", ".join(f"{key} of shape {fields[key].shape[skip_axes:]}" for key in keys)


def _place(key: str) -> tuple[int, str]:
    return FIELDS.index(key) if key in FIELDS else len(FIELDS), key


def stack_replicates(outcomes: Sequence[Returned]) -> Fields:
    """One row for each call of a plain subject. Empty if no call gave a value.

    An exception becomes a row of NaN, as does a lone NaN from a subject that often returns more.
    """
    if all(type(outcome) is float for outcome in outcomes):
        estimates = np.array(outcomes)
        return {} if np.isnan(estimates).all() else {"estimate": estimates}
    plain = [each for each in outcomes if type(each) is _Numbers]
    if len(plain) == len(outcomes) and all(each.keys() == plain[0].keys() for each in plain):
        return {key: np.array([each[key] for each in plain]) for key in plain[0]}
    rows = [_as_row(outcome) for outcome in outcomes]
    first = next(filter(None, rows), None)
    if first is None:
        return {}
    if any(0 in array.shape for array in first.values()):
        raise UsageError(f"The subject returned {layout(first)}. It must return {WANTED}.")
    fields = {key: np.full((len(rows), *array.shape), np.nan) for key, array in first.items()}
    for index, row in enumerate(rows):
        if row is None:
            continue
        for name, array in row.items():
            if row.keys() != first.keys() or array.shape != first[name].shape:
                raise changed_layout(layout(first), layout(row))
            fields[name][index] = array
    return fields


def _as_row(outcome: Returned) -> Fields | None:
    if isinstance(outcome, float):
        return None if math.isnan(outcome) else {"estimate": np.array(outcome)}
    return None if outcome is None else {key: np.asarray(value) for key, value in outcome.items()}


def split_sizes(fields: Fields, count: int | None, sizes: int | None) -> list[Fields]:
    """Split a batch of shape (count, sizes) or (count, sizes, d), perhaps without `sizes`, into one for each size."""
    shape = next(iter(fields.values())).shape
    rows = shape[0] if count is None and shape else count
    if sizes == 1 and len(shape) == 1:
        sizes = None
    leading = (rows,) if sizes is None else (rows, sizes)
    if shape[: len(leading)] != leading or 0 in shape:
        wanted = f"({count or 'replicates'},{f' {sizes}' if sizes else ''})"
        raise UsageError(
            f"The results have shape {shape}. They need shape {wanted}: a row for each replicate"
            f"{' and a column for each size' if sizes else ''}, with more axes for a vector or a matrix."
        )
    return [fields] if sizes is None else [{key: array[:, i] for key, array in fields.items()} for i in range(sizes)]


def broken_rows(fields: Fields, form: Form) -> NDArray[np.bool_]:
    """Replicates with NaN, inf or an impossible value, in any field that they are meant to have."""
    sound: Any = True
    for key in fields:
        if not is_aside(key):
            sound = sound & (usable(fields, key) | np.array(form.lacks(key) or False))
    broken: NDArray[np.bool_] = ~sound.reshape(len(sound), -1).all(axis=1)
    return broken


def usable(fields: Fields, key: str) -> NDArray[np.bool_]:
    """Which values of a field are possible ones. The open end of a one-sided interval may be infinite."""
    values = fields[key]
    if key == "lower":
        return (values < np.inf) & ~(values > fields.get("upper", np.inf))
    if key == "upper":
        return values > -np.inf
    if key == "pvalue":
        return (values >= 0) & (values <= 1)
    return np.isfinite(values) & (values >= 0) if key == "se" else np.isfinite(values)


@np.errstate(all="ignore")
def agree(first: Fields, second: Fields) -> bool:
    """Whether these are the same replicates. A field that one side lacks stands for NaN, as after an exception."""
    if any(first[key].shape != second[key].shape for key in first.keys() & second.keys()):
        return False
    pairs = ((first.get(key, np.nan), second.get(key, np.nan)) for key in first.keys() | second.keys())
    # Most replays are equal to the bit, which is ten times quicker to see.
    return all(np.array_equal(*pair) or np.allclose(*pair, rtol=_ROUNDING, atol=0, equal_nan=True) for pair in pairs)
