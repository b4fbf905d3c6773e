"""Does a computed value match its reference?"""

import functools
import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import finite_array, not_negative
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.options import Description, describe
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Measure
from esseen.studies.settings import default_settings
from esseen.studies.values.flattening import LARGEST_INTEGER
from esseen.studies.values.labels import axes_of, require_same_axes

_SHOWN = 200


def close(
    value: ArrayLike,
    reference: ArrayLike,
    tolerance: float,
    *,
    relative: bool = False,
    along: tuple[str, ArrayLike] | None = None,
    names: tuple[str, str] = ("value", "reference"),
    **options: Unpack[Description],
) -> Finding:
    """Claim that |value - reference| <= tolerance everywhere, or tolerance |reference| if `relative`.

    For identities and quadrature. Nothing is random, so it spends no alpha. `along` is the name and the values of
    the figure's horizontal axis, which is otherwise the index; `names` are those of its two series.
    """
    tolerance = not_negative("tolerance", tolerance)
    recorder = default_settings().recorder
    identity = recorder.identify_test()
    heading = describe("close", identity, recorder, options, Description)
    references = finite_array("reference", reference)
    require_same_axes("value", axes_of(value), "reference", axes_of(reference))
    try:
        if np.iscomplexobj(value):
            raise TypeError
        values = np.asarray(np.ma.filled(np.ma.asarray(value, dtype=np.float64), np.nan))
        references = np.broadcast_to(references, values.shape).ravel()
        values = values.ravel()
        values.max()
    except (TypeError, ValueError):
        raise UsageError(f"value must hold real numbers in the shape of reference, {references.shape}.") from None
    for given, doubles in [(value, values), (reference, references)]:
        if np.asarray(given).dtype.kind in "iuO" and np.abs(doubles).max() >= LARGEST_INTEGER:
            raise UsageError("An integer from 2^53 on may lose its low bits. Give the difference, against 0.")
    margin = sentences.percent(tolerance) if relative else f"{tolerance:.6g}"
    claim = f"{values.size:,} values are each within {margin} of their references"
    if values.size == 1:
        claim = f"the value is within {margin} of {references[0]:.10g}"
    finding_with = functools.partial(Finding, **heading, claim=claim, tolerance=tolerance)

    if not np.isfinite(values).all():
        first = np.argmin(np.isfinite(values))
        sentence = f"{sentences.headline('broken', claim)}: NaN or inf came out, first at index {first}."
        broken = finding_with(verdict="fail", broken=True, cause="broken", sentence=sentence)
        recorder.on_finding(broken, identity)
        return broken
    errors = np.abs(values - references)
    if relative:
        errors = np.divide(errors, np.abs(references), out=np.where(errors > 0, math.inf, 0.0), where=references != 0)
    worst = int(errors.argmax())
    error = float(errors[worst])
    name = f"the {'largest ' if values.size > 1 else ''}{'relative ' if relative else ''}error"
    measure = Measure(name, Interval(error, error, error, "no randomness"), at_most=tolerance)
    sentence = (
        f"{sentences.headline(measure.verdict, claim)}: {name} is {error:.3g} "
        f"({values[worst]:.10g} against {references[worst]:.10g})."
    )
    shown = np.union1d(np.linspace(0, values.size - 1, _SHOWN).astype(int), [worst])
    axis, places = along or ("index", np.arange(values.size))
    if np.size(places) != values.size:
        raise UsageError(f"along must give one place for each of the {values.size} values.")
    columns = {"place": np.ravel(places)[shown], "value": values[shown], "reference": references[shown]}
    figure = (
        Figure("values", columns, {"name": axis, "first": names[0], "second": names[1]}) if values.size > 1 else None
    )
    finding = finding_with(verdict=measure.verdict, sentence=sentence, measures=(measure,), figure_data=figure)
    recorder.on_finding(finding, identity)
    return finding
