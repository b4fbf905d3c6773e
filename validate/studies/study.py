"""A subject, its sizes and its truth, with the replicates drawn so far."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import numpy as np

from esseen.arguments import fraction, number, true_or_false, whole_number
from esseen.errors import UsageError
from esseen.stats.precision import StatedPrecision, read_precision
from esseen.studies.replicates.calls import BatchedCaller, Caller, PlainCaller, Subject, as_part, read_batch
from esseen.studies.replicates.sources import Source, SubjectSource
from esseen.studies.replicates.store import Incidents
from esseen.studies.sample import PerSize, Sample, Size, kept_value
from esseen.studies.settings import Recorder, RunSettings, default_settings, supplied
from esseen.studies.subjects.chains import Chain
from esseen.studies.subjects.composites import Composite
from esseen.studies.subjects.coupling import CoupledErrors, Sampler, Scheme, noise_axis, step_counts
from esseen.studies.subjects.posteriors import Ranks
from esseen.studies.subjects.programs import Program
from esseen.studies.values.fields import broken_rows, read_fields, stack_replicates
from esseen.studies.values.flattening import Form

if TYPE_CHECKING:
    import xarray as xr

# Half a first look, so that even the first look sees two blocks and can tell if they are the same.
BLOCK = 512


class StudyOptions(TypedDict, total=False):
    name: str | None
    seed: int | None
    failure_rate: float | None
    settings: Mapping[str, object] | None
    size_name: str
    unit: str
    precision: StatedPrecision
    reuse: bool | None
    parallel: bool | Executor | None
    run: RunSettings | None


class _Unheard(Recorder):
    """A plain `Recorder` would give way to that of the running test."""


class Study:
    """Draws replicates of a subject when a check needs them.

    Args:
        subject: `f(rng, size)`, or `f(rng)` without `sizes`. It returns a number, an array, a text or a mapping
            of named components; or a mapping with `estimate` and any of `se`, `lower`, `upper`, `pvalue`, `truth`
            and `control`.
        sizes: Sample sizes, horizons or step counts: whatever grows toward the limit.
        truth: What is estimated: a number or the like of a replicate, or a function or mapping from the size to those.
        name: Decides the random streams, with the seed. By default it comes from the test, or else from the subject.
        seed: By default the run's.
        failure_rate: The share of replicates that may break. Without it, one broken replicate fails a check.
        settings: Shown with each claim in the report. By default `subject.describe()`, if there is such a method.
        size_name: What the sizes are, such as "n" or "t". Findings and figures use it in place of "size".
        unit: The unit of the estimate, such as "EUR". Limits on a bias, a mean or a quantile are stated in it.
        precision: What the values were rounded to, if their dtype does not say: a dtype's name such as "bfloat16",
            the step of a grid such as 1e-6, or a printf format such as "%g". Checks on a law allow for that rounding.
        reuse: Your word that the subject does not change, so that checks share its replicates. Otherwise each check
            draws its own, from the same streams. By default the run decides.
        parallel: True draws the replicates in other processes, an executor draws them there, and False keeps every
            call in this thread. By default the run decides.
        run: The settings of the run. By default the plugin's, or outside pytest `RunSettings()`.
    """

    source: Source
    # Whether the errors are those of a scheme against itself, which say nothing of its limit.
    is_self_compared = False
    # Of finished results: the claims of their run, if those are known beforehand, as they are for a table.
    claims_in_run = 1
    # Whether a row holds one replicate at all sizes. The rows of a table do so only on the user's word.
    sizes_are_paired = True

    def __init__(
        self,
        subject: Subject,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        **options: Unpack[StudyOptions],
    ) -> None:
        self._set_up(subject, sizes, truth, **options)
        self._draw_from(PlainCaller(subject, self._levels, self.seed, self.name, self.run))

    @classmethod
    def batched(
        cls,
        subject: Subject,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        *,
        block: int = BLOCK,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of `f(rng, count, sizes)`, or `f(rng, count)` without `sizes`, that gives `count` replicates a call.

        The result has shape (count, len(sizes)), or (count,), with more axes for arrays, or is a mapping of such
        arrays. Rows must be independent; the columns of a row need not be. `count` is always `block`.
        """
        study = cls.__new__(cls)
        study._set_up(subject, sizes, truth, **options)
        study._draw_from(
            BatchedCaller(subject, study._levels, study.seed, study.name, study.run, whole_number("block", block))
        )
        return study

    @classmethod
    def from_results(
        cls,
        results: object,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        *,
        independent: bool = False,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of finished results, shaped as a batch or listed one by one. A check looks once, at all.

        Args:
            independent: Your word that the rows are independent, whatever their order. Without it they are tested for
                that, unless they are sorted.
        """
        study = cls.__new__(cls)
        study._set_up(None, sizes, truth, **options)
        study.source = Source(study._levels)
        study.source.independent_by_design = true_or_false("independent", independent)
        if isinstance(results, list | tuple) and results and all(isinstance(row, Mapping) for row in results):
            form = Form()
            fields = stack_replicates([read_fields(row, form, 0 if sizes is None else 1) for row in results])
            study.source.append(as_part(fields, None, study._levels, Incidents(), form))
        else:
            study.source.append(read_batch(results, None, study._levels, Incidents()))
        return study

    @classmethod
    def coupled(
        cls,
        scheme: Scheme | Sampler,
        steps: Sequence[int],
        *,
        exact: Scheme | None = None,
        horizon: float = 1.0,
        noises: int | None = None,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of the error of an SDE scheme, with all step counts driven by one Brownian path, for `checks.order`.

        `scheme(dW, dt)` gets increments of shape (count, n), or (count, n, noises), and returns each path's end value.
        Or the scheme is a sampler of `esseen.kernels`, such as `Milstein(model, x0=1)`, whose own `dt` is not used.
        `exact(dW, dt)` does the same for the true solution, from the finest increments. Without it the scheme is
        compared with itself at half the step, which shows the order but not whether the limit is the right one.
        """
        subject = CoupledErrors(scheme, exact, number("horizon", horizon, above=0), noise_axis(scheme, exact, noises))
        if isinstance(scheme, Sampler) and options.get("settings") is None:
            options["settings"] = scheme.describe() | {"scheme": scheme.scheme.name, "horizon": f"{horizon:g}"}
        options.setdefault("size_name", "steps")
        study = cls.batched(subject, step_counts(steps), 0.0, **options)
        study.is_self_compared = exact is None
        return study

    @classmethod
    def chain(
        cls,
        step: Subject,
        draw: Subject,
        *,
        steps: int | None = None,
        batched: bool = False,
        block: int | None = None,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of an MCMC kernel, for `checks.invariance`. A replicate is an exact draw, moved by some steps.

        Args:
            step: `step(rng, x)` makes one transition from the state x, and returns the new state.
            draw: `draw(rng)` gives an exact draw from the target: a number, an array or a mapping of those.
            steps: By default a pilot run doubles them, up to 1024, until its chains have nearly forgotten their start.
            batched: The calls are `draw(rng, count)` and `step(rng, x)`, with a chain in each row.
        """
        subject = Chain(step, draw, None if steps is None else whole_number("steps", steps))
        return cls._of_composite(subject, batched, block, options)

    @classmethod
    def posterior(
        cls,
        prior: Subject,
        simulate: Subject,
        fit: Subject,
        log_likelihood: Callable[[Any, Any], Any] | None = None,
        *,
        batched: bool = False,
        block: int | None = None,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """Simulation-based calibration (Talts et al. 2018), for `checks.uniformity`.

        A replicate holds the rank of each true parameter among its posterior draws, as a share between 0 and 1.

        Args:
            prior: `prior(rng)` gives theta: a number, an array or a mapping of those.
            simulate: `simulate(rng, theta)` gives a data set, of any type.
            fit: `fit(rng, data)` gives posterior draws, shaped as theta with a first axis for the draws. It is
                called twice for each data set.
            log_likelihood: `log_likelihood(theta, data)` is ranked too. Without it, a fit that ignores the data passes.
            batched: The prior is `prior(rng, count)`, and every argument and result has a first axis of that length.
        """
        return cls._of_composite(Ranks(prior, simulate, fit, log_likelihood), batched, block, options)

    @classmethod
    def _of_composite(cls, subject: Composite, batched: bool, block: int | None, options: StudyOptions) -> Self:
        if block is not None and not batched:
            raise UsageError("block= is the count of a batched call. Give batched=True too.")
        if "sizes" in options:
            raise UsageError("This kind of study has no sizes=. Make one study for each size.")
        subject.batched = batched
        subject.require_signatures()
        study = cls.batched(subject, block=block or BLOCK, **options) if batched else cls(subject, **options)
        subject.streams = study.seed, f"{study.name} (pilot)"
        subject.precision = study.precision
        return study

    @classmethod
    def command(
        cls,
        arguments: Sequence[str | os.PathLike[str]],
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        *,
        timeout: float = 60.0,
        block: int = BLOCK,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of a program that prints one replicate a line: numbers, apart by spaces or tabs. No shell runs.

        Args:
            arguments: The program and its arguments, in which `{seed}`, `{count}` and `{size}` are filled in.
            timeout: Seconds for one run. A run that takes longer, or ends with an error, breaks its replicates.
            block: The count of each run.
        """
        program = Program.of(arguments, number("timeout", timeout, above=0), sized=sizes is not None)
        return cls.batched(program, sizes, truth, block=block, **options)

    @classmethod
    def of_source(cls, source: SubjectSource, truth: PerSize | None, **options: Unpack[StudyOptions]) -> Self:
        """A study of replicates that others may draw too, as an experiment does those of its cells."""
        study, caller = cls.__new__(cls), source.caller
        sizes = [size for size in caller.sizes if size is not None]
        named: StudyOptions = {**options, "name": caller.name, "seed": caller.seed}
        study._set_up(caller.subject, sizes or None, truth, **named)
        study.source = source
        return study

    def reference(self, subject: Subject, block: int | None) -> "Study":
        """A study of what this one is compared with. It has streams of its own, and the run does not hear of it."""
        run = replace(self.run, recorder=_Unheard(), journal=None)
        options: StudyOptions = {"name": f"{self.name} (reference)", "seed": self.seed, "run": run, "parallel": False}
        return Study.batched(subject, block=block, **options) if block else Study(subject, **options)

    def may_share_noise(self, other: "Study") -> bool:
        """Whether a replicate of this study may depend on one of the other. Finished results may come from anywhere."""
        if self.source.finished or other.source.finished:
            return True
        return not self.source.streams().isdisjoint(other.source.streams())

    def _set_up(
        self,
        subject: Subject | None,
        sizes: Iterable[float] | None,
        truth: PerSize | None,
        name: str | None = None,
        seed: int | None = None,
        failure_rate: float | None = None,
        settings: Mapping[str, object] | None = None,
        size_name: str = "",
        unit: str = "",
        precision: StatedPrecision = None,
        reuse: bool | None = None,
        parallel: bool | Executor | None = None,
        run: RunSettings | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            known = ", ".join(["sizes", "truth", *StudyOptions.__annotations__])
            raise UsageError(f"Study has no option {next(iter(unknown))!r}. It takes {known}.")
        self._parallel, self._run = parallel, _chosen(run, parallel) or supplied()
        self.subject = subject
        self.sizes = None if sizes is None else _read_sizes(sizes)
        self._levels: Sequence[Size] = self.sizes or (None,)
        self.truth = kept_value("truth", truth)
        self.seed = whole_number("seed", self.run.seed if seed is None else seed, at_least=0)
        self.failure_rate = None if failure_rate is None else fraction("failure_rate", failure_rate)
        if settings is None and callable(subject) and hasattr(subject, "describe"):
            settings = subject.describe()
        self.settings = {str(key): str(value) for key, value in (settings or {}).items()}
        if not (isinstance(size_name, str) and isinstance(unit, str)):
            raise UsageError(f"size_name and unit must be texts, such as 'n', not {size_name!r} and {unit!r}.")
        self.size_name, self.unit = size_name, unit
        self.precision = read_precision(precision)
        self._reuse = reuse_in(self.run, reuse)
        if name is not None and not (isinstance(name, str) and name):
            raise UsageError(f"name must be some text, not {name!r}.")
        self.identity = self.run.recorder.identify(name, "results" if subject is None else qualified_name(subject))
        self.name = self.identity.name
        self.run.recorder.on_study(self)

    def _draw_from(self, caller: Caller) -> None:
        self.source = SubjectSource(caller, self.run, self._parallel, self._reuse)

    @property
    def run(self) -> RunSettings:
        """The settings of its run."""
        return self._run or default_settings()

    def __repr__(self) -> str:
        return f"Study(name={self.name!r}, sizes={self.sizes}, seed={self.seed})"

    def size_at(self, at: float | None) -> Size:
        """The size `at`, as the study spells it. By default the largest."""
        if self.sizes is None:
            if at is not None:
                raise UsageError(f"at={at!r} picks a size, but the study has no sizes=.")
            return None
        if at is None:
            return max(self.sizes)
        for size in self.sizes:
            if math.isclose(size, number("at", at), rel_tol=1e-12):
                return size
        raise UsageError(f"at={at!r} is not among the study's sizes, {list(self.sizes)}.")

    def draw(self, replicates: int, at: float | None = None) -> Sample:
        """The first `replicates` replicates at a size, as a check would draw them. Finished results come whole."""
        size, count = self.size_at(at), whole_number("replicates", replicates)
        with self.source.in_use([size]):
            return self.sample(count, size)

    def sample(self, count: int, size: Size, overflow: bool = False) -> Sample:
        """As `draw`, for a check, which has the source in use already.

        With `overflow`, an infinite estimate is the largest double, and does not break its replicate.
        """
        self.source.extend(size, count)
        store = self.source.stores[size]
        count = store.count if self.source.finished else count
        fields, broken = store.fields(count), store.broken(count)
        if overflow:
            fields["estimate"] = np.nan_to_num(fields["estimate"], nan=np.nan)
            broken = broken_rows(fields)
        return replace(Sample.of(size, fields, ~broken, self.truth, store.form), precision=self.precision)

    def replay(self, replicate: int, at: float | None = None) -> Any:
        """Run one replicate again and return its outcome. Its exception, if any, comes through with its traceback."""
        size, index = self.size_at(at), whole_number("replicate", replicate, at_least=0)
        source = self.source
        outcome = source.replay(size, index)
        if isinstance(source, SubjectSource):
            drawn = index < source.stores[size].count
            if drawn and not source.matches(size, index, outcome):
                warnings.warn(f"Replicate {index} gave another value this time. {NO_REPLAY}", stacklevel=2)
        return outcome

    @property
    def data(self) -> "xr.Dataset":
        """The replicates last drawn at each size. `drawn` counts them, and sizes with fewer are padded with NaN."""
        from esseen.studies.dataset import as_dataset  # xarray takes half a second to import.

        return as_dataset(self.source).assign_attrs(name=self.name, seed=str(self.seed))


NO_REPLAY = (
    "The subject draws from something other than rng, np.random and random, or keeps state between calls, so no seed "
    "repeats its results. Pass rng on to whatever draws the numbers."
)


def run_for(run: RunSettings | None, parallel: object) -> RunSettings:
    """The settings that a study made now with these options would have."""
    return _chosen(run, parallel) or default_settings()


def reuse_in(run: RunSettings, stated: bool | None) -> bool:
    return run.reuse if stated is None else true_or_false("reuse", stated)


def _chosen(run: RunSettings | None, parallel: object) -> RunSettings | None:
    if not isinstance(parallel, bool | Executor | None):
        raise UsageError(f"parallel must be True, False or an executor, not {parallel!r}. --workers sets the cores.")
    if not isinstance(run, RunSettings | None):
        raise UsageError(f"run must be an esseen.RunSettings, not {run!r}.")
    if run and type(run.recorder) is Recorder:
        # Settings of its own must not keep a study's findings from the test that makes it.
        return replace(run, recorder=default_settings().recorder)
    return run


def qualified_name(subject: object) -> str:
    if isinstance(subject, Program):
        return os.path.basename(subject.arguments[0])
    subject = subject.scheme if isinstance(subject, CoupledErrors) else subject
    subject = subject.under_test if isinstance(subject, Composite) else subject
    while isinstance(subject, functools.partial):
        subject = subject.func
    return str(getattr(subject, "__qualname__", type(subject).__qualname__))


def _read_sizes(sizes: Iterable[float]) -> tuple[float, ...]:
    if not isinstance(sizes, Iterable) or isinstance(sizes, str):
        raise UsageError(f"sizes must be a list of numbers, such as [100, 400, 1600], not {sizes!r}.")
    listed = tuple(size.item() if isinstance(size, np.generic) else size for size in sizes)
    for size in listed:
        number("Each of sizes", size, above=0)
    if not listed or len(set(listed)) < len(listed):
        raise UsageError(f"sizes must hold at least one size, and none twice, but is {list(listed)}.")
    return listed
