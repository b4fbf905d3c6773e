"""The first M replicates of a study at one size, as a check sees them."""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esseen.arguments import Floats, finite_array
from esseen.errors import UsageError
from esseen.stats.precision import Precision, StatedPrecision
from esseen.studies.values.fields import EXTRA, Fields, broken_rows
from esseen.studies.values.flattening import DOUBLE, Form
from esseen.studies.values.labels import axes_of, labels_of
from esseen.studies.values.runs import OF_RUNS, Runs

Size = float | None
PerSize = ArrayLike | Mapping[Any, ArrayLike] | Callable[[Any], ArrayLike]
"""A stated value: fixed, or looked up or computed from the size. It has one number, or the form of a replicate."""


@dataclass
class TruthShift:
    """The truth is taken to lie so many `standard_errors` above the stated one. It notes whether a check reads that."""

    standard_errors: float
    is_read: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    """The arrays hold the intact replicates: shape (n,) for a subject that returns numbers, (n, d) for vectors."""

    size: Size
    fields: Fields
    intact: NDArray[np.bool_]
    stated_truth: PerSize | None
    dimension: int
    component: int | None = None
    form: Form = field(default_factory=Form)
    control: Floats | None = None
    """Of shape (n, k): numbers whose mean is known to be 0."""
    extras: Fields = field(default_factory=dict)
    precision: StatedPrecision = None
    whole: "Sample | None" = None
    """The sample of all components, if this is that of one."""
    runs: Runs | None = None
    """If each replicate is a run, what is kept of it. The estimate is then the mean of its draws."""
    rows_each: int = 1
    """The rows that each intact replicate has in the arrays."""
    stated_truth_se: PerSize | None = None
    truth_shift: TruthShift | None = None

    @classmethod
    def of(
        cls,
        size: Size,
        fields: Fields,
        intact: NDArray[np.bool_],
        truth: PerSize | None,
        form: Form,
        precision: StatedPrecision,
        worth: float | None = None,
        truth_se: PerSize | None = None,
    ) -> "Sample":
        """The sample of these replicates. The fields hold the broken ones too, and `worth` is that of `Runs`."""
        if "truth" in fields and truth is not None:
            raise UsageError("The subject returns a 'truth' for each replicate. Leave out the study's truth=.")
        if not intact.all():
            fields = {key: array[intact] for key, array in fields.items()}
        extras = {key.removeprefix(EXTRA): array for key, array in fields.items() if key.startswith(EXTRA)}
        fields = {key: array for key, array in fields.items() if not key.startswith(EXTRA)}
        runs = Runs(**{key: fields.pop(key) for key in OF_RUNS}, worth=worth) if "draws" in fields else None
        control = None if (given := fields.pop("control", None)) is None else given.reshape(len(given), given[:1].size)
        dimension = max((math.prod(array.shape[1:]) for array in fields.values()), default=1)
        return cls(
            size,
            fields,
            intact,
            0.0 if "truth" in fields else truth,
            dimension,
            form=form,
            control=control,
            extras=extras,
            precision=precision,
            runs=runs,
            stated_truth_se=truth_se,
        )

    @property
    def names(self) -> list[str]:
        """Of all components."""
        return self.form.names(self.dimension)

    @property
    def dtype(self) -> str:
        """What the subject gave for this component: a type of float, or text."""
        return self.form.dtype(self.component)

    @property
    def rounding(self) -> Precision:
        """The precision of this component's dtype."""
        return Precision.of(self.dtype)

    @property
    def replicates(self) -> int:
        """All replicates, the failed ones too."""
        return len(self.intact)

    @property
    def failed(self) -> int:
        """The number of broken replicates."""
        return self.replicates - int(np.count_nonzero(self.intact))

    @property
    def estimate(self) -> Floats:
        """The estimate of each intact replicate."""
        return self["estimate"]

    @property
    def truth(self) -> Floats:
        """The study's, or one for each replicate."""
        if self.truth_shift is None:
            return self.nominal_truth
        self.truth_shift.is_read = True
        return self.nominal_truth + self.truth_shift.standard_errors * self.truth_se

    @property
    def truth_se(self) -> Floats:
        """The standard error of the truth."""
        if self.stated_truth_se is None:
            return np.zeros(())
        se = self.resolve("truth_se", self.stated_truth_se)
        if (se < 0).any():
            raise UsageError(f"truth_se must be 0 or more, not {se}.")
        return se

    @property
    def nominal_truth(self) -> Floats:
        if "truth" in self.fields:
            return self.fields["truth"]
        if self.stated_truth is None:
            raise UsageError("This check compares estimates with the true value. Give truth= to the study, or to map.")
        return self.resolve("truth", self.stated_truth)

    @property
    def error(self) -> Floats:
        """The estimate minus the truth."""
        return self.estimate - self.truth

    @property
    def within(self) -> Floats | float:
        """The variance of this component within each run, or 0 if the replicates are single draws."""
        return self.runs.within[:, self.component or 0] if self.runs else 0.0

    def pooled(self, extremes: bool = False) -> "Sample":
        """For runs, the sample whose estimates are their kept draws, or their extremes, run after run."""
        if not self.runs:
            return self
        draws = self.runs.extremes if extremes else self.runs.draws
        chosen = draws if self.component is None else draws[:, :, self.component]
        estimates = chosen.reshape(len(draws) * draws.shape[1], *self.estimate.shape[1:])
        return replace(self, fields={"estimate": estimates}, rows_each=draws.shape[1])

    def centred(self) -> "Sample":
        """With one truth for all replicates. If each has its own, that is taken off, and the truth is 0."""
        if "truth" not in self.fields:
            return self
        moved = {key: self[key] - self.truth for key in self.fields.keys() & {"estimate", "lower", "upper"}}
        fields = {key: array for key, array in (self.fields | moved).items() if key != "truth"}
        return replace(self, fields=fields, truth_shift=None, whole=self.whole and self.whole._centred_once)

    @functools.cached_property
    def _centred_once(self) -> "Sample":
        return self.centred()

    @functools.cached_property
    def columns(self) -> Fields:
        """Each field with a row for each component, which is several times quicker to read than a column."""
        rows = {key: _transposed(a.reshape(len(a), self.dimension)) for key, a in self.fields.items()}
        for array in rows.values():
            array.flags.writeable = False
        return rows

    def __contains__(self, field: str) -> bool:
        return field in self.fields

    def __getitem__(self, field: str) -> Floats:
        if field in self.extras:
            return self.extras[field]
        if field not in self.fields:
            of = f" for {self.names[self.component]}" if self.form.lacking and self.component is not None else ""
            raise UsageError(
                f"This check needs {field!r}, but the subject returns only {', '.join(map(repr, self.fields))}{of}. "
                f"Return a mapping that has {field!r} too."
            )
        return self.fields[field]

    def resolve(self, name: str, value: PerSize) -> Floats:
        """A stated value at this sample's size, and for its component."""
        array = self.form.flattened(name, _for_size(name, value, self.size))
        if array.size == 1:
            return array.reshape(())
        if array.shape != (self.dimension,):
            returned = "a number" if self.dimension == 1 else f"{self.dimension} components"
            raise UsageError(
                f"{name} has shape {array.shape}, but the subject returns {returned}. "
                "For a value that varies with the size, give a function of the size."
            )
        return array if self.component is None else array[self.component, ...]

    def resolve_matrix(self, name: str, value: PerSize) -> Floats:
        """A stated matrix at this sample's size. A data frame's labels are matched with the components' names."""
        given = _for_size(name, value, self.size)
        matrix = np.atleast_2d(finite_array(name, given))
        columns = self.form.places_of(name, labels_of(given, 1))
        if columns is None:
            for axis in axes_of(given):
                self.form.require_axes(name, [axis])
            return matrix
        return matrix[self.form.places_of(name, labels_of(given.T, 1)) or columns][:, columns]

    def components(self) -> list["Sample"]:
        """A sample of numbers for each component."""
        lacks = {key: self.form.lacks(key) for key in self.form.lacking}

        def fields_of(index: int) -> Fields:
            return {key: rows[index] for key, rows in self.columns.items() if not (key in lacks and lacks[key][index])}

        return [replace(self, component=i, whole=self, fields=fields_of(i)) for i in range(self.dimension)]


def _transposed(rows: Floats) -> Floats:
    """In pieces that stay in the cache, which for many components is several times as fast."""
    if rows.shape[1] == 1:
        return np.ascontiguousarray(rows.T)
    columns = np.empty(rows.shape[::-1])
    step = max(2**15 // rows.shape[1], 64)
    for first in range(0, len(rows), step):
        columns[:, first : first + step] = rows[first : first + step].T
    return columns


def one_estimand(whole: Sample, name: str) -> Sample:
    """The sample of one component, as if the subject returned no other. `whole` counts every replicate as intact."""
    if not whole.fields:
        return replace(whole, intact=~whole.intact)
    if name not in whole.names:
        raise UsageError(f"The method has no estimand {name!r}. It estimates {', '.join(whole.names)}.")
    own = whole.components()[whole.names.index(name)]
    fields = own.fields | {EXTRA + key: values for key, values in own.extras.items()}
    if own.control is not None:
        fields["control"] = own.control
    form = Form((), dtypes={"": own.dtype} if own.dtype != DOUBLE else {}, texts=own.form.texts)
    truth = None if own.stated_truth is None or "truth" in fields else own.truth
    truth_se = None if own.stated_truth_se is None else own.truth_se
    return Sample.of(own.size, fields, ~broken_rows(fields, form), truth, form, own.precision, truth_se=truth_se)


def kept_value(name: str, value: Any) -> Any:
    """A stated value, checked, and copied so that it cannot change. It keeps any labels, by which it is matched."""
    if value is None or callable(value) or isinstance(value, Mapping):
        return value
    array = finite_array(name, value).copy()
    return copy.copy(value) if labels_of(value) or axes_of(value) else array


def at_size(name: str, value: PerSize, size: Size) -> Floats:
    return finite_array(name, _for_size(name, value, size))


def _for_size(name: str, value: PerSize, size: Size) -> Any:
    if isinstance(value, Mapping) and not (value and all(isinstance(key, str) for key in value)):
        if size not in value:
            raise UsageError(f"{name} has no entry for size {size}. Add one.")
        return value[size]
    if callable(value):
        if size is None:
            raise UsageError(f"{name} is a function of the size, but the study has no sizes=. Give a number.")
        return value(size)
    return value
