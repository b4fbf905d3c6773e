"""A subject, its sizes and its truth, with the replicates drawn so far."""

import contextlib
import copy
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from esseen.arguments import accepts, fraction, number, true_or_false, whole_number
from esseen.backends.pools import Pool
from esseen.errors import UsageError
from esseen.stats.precision import read_precision
from esseen.studies import kinds
from esseen.studies.kinds import Kind
from esseen.studies.options import StudyOptions, as_in, read_over, read_settings, read_sizes, require_known
from esseen.studies.parameters import Parameters, as_arguments, bound, filled
from esseen.studies.ranges import Listed, Space
from esseen.studies.replicates.calls import Subject
from esseen.studies.replicates.dispatch import other_processes
from esseen.studies.sample import PerSize, Sample, Size, kept_value, one_estimand
from esseen.studies.settings import RunSettings, default_settings, name_of_function, stated_run, supplied
from esseen.studies.source import Pace, Setup, Source
from esseen.studies.subjects.chains import Chain
from esseen.studies.subjects.composites import Composite
from esseen.studies.subjects.coupling import CoupledErrors, Sampler, Scheme, noise_axis, step_counts
from esseen.studies.subjects.posteriors import Ranks
from esseen.studies.subjects.programs import Program
from esseen.studies.subjects.stored_chains import StoredChains
from esseen.studies.subjects.wrapped import Statistic
from esseen.studies.values.fields import broken_rows

if TYPE_CHECKING:
    import xarray as xr

# Half a first look, so that even the first look sees two blocks and can tell if they are the same.
BLOCK = 512
_PINNED_PLACES = (1 / 6, 1 / 2, 5 / 6)


class Study:
    """Draws replicates of a subject when a check needs them.

    Arrays are flattened, and a mapping keeps the order of its first result. The names of a mapping, a named tuple or a
    Series with texts for labels are matched with the truth's in any order. Any other pandas or xarray labels must be
    the same, in the same order. The error of a simulated truth is taken to be normal, and a claim across sizes or
    studies needs one truth for all.

    Args:
        subject: `f(rng, size)`, or `f(rng)` without `sizes`. It returns a number, an array, a text, a set or other
            hashable outcome, or a mapping of named components; or a mapping with `estimate` and any of `se`, `lower`,
            `upper`, `pvalue`, `truth` and `control`.
        sizes: Sample sizes, horizons or step counts: whatever grows toward the limit.
        truth: What is estimated: a number or the like of a replicate, or a function or mapping from the size to those.
        truth_se: Its standard error, in any of those forms, if it was itself simulated. Every interval allows for that.
        over: Further arguments of the subject, by name, each with its values: a `Range`, a list, a function of `rng`
            and of earlier names, or a Hypothesis strategy. Each check then searches them for a point at which its
            claim fails. The truth, a law or any other stated value may be a function of those names.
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

    def __init__(
        self,
        subject: Subject | Kind,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        **options: Unpack[StudyOptions],
    ) -> None:
        require_known(options)
        # The constructors below differ only in the kind that they give in place of a subject.
        self.kind = subject if isinstance(subject, Kind) else kinds.called(subject)
        self._run = stated_run(options.get("run"), options.get("parallel")) or supplied()
        self.sizes = None if sizes is None else read_sizes(sizes)
        self.truth = kept_value("truth", truth)
        self.truth_se = kept_value("truth_se", options.get("truth_se"))
        if truth is None and self.truth_se is not None:
            raise UsageError("truth_se= is the standard error of the study's truth. Give truth= too.")
        seed = options.get("seed")
        self.seed = whole_number("seed", self.run.seed if seed is None else seed, at_least=0)
        failure_rate = options.get("failure_rate")
        self.failure_rate = None if failure_rate is None else fraction("failure_rate", failure_rate)
        self.settings = read_settings(options.get("settings"), self.kind.subject)
        self.size_name = options.get("size_name", "")
        self.unit = options.get("unit", "")
        self.precision = read_precision(options.get("precision"))
        reuse = options.get("reuse")
        self._reuse = self.run.reuse if reuse is None else true_or_false("reuse", reuse)
        self._parallel = options.get("parallel")
        self.identity = self.run.recorder.identify(options.get("name"), self.kind.name)
        self._first_name = self.name
        self.parameters: Parameters = {}
        self.over = read_over(options.get("over"), self.kind, self.seed)
        self._source: Source | None = self._opened()
        self.run.recorder.on_study(self)

    @classmethod
    def batched(
        cls,
        subject: Subject,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        *,
        block: int | None = None,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of `f(rng, count, sizes)`, or `f(rng, count)` without `sizes`, that gives `count` replicates a call.

        The result has shape (count, len(sizes)), or (count,), with more axes for arrays, or is a mapping of such
        arrays. Rows must be independent; the columns of a row need not be. `count` is always `block`, by default
        512. Without a stated `block`, the probes of a search ask for up to 8,192 at a time.
        """
        kind = kinds.called(subject, BLOCK if block is None else whole_number("block", block))
        return cls(replace(kind, has_free_block=block is None), sizes, truth, **options)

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
        return cls(kinds.finished(results, true_or_false("independent", independent)), sizes, truth, **options)

    @classmethod
    def runs(
        cls,
        subject: Subject,
        sizes: Iterable[float] | None = None,
        truth: PerSize | None = None,
        **options: Unpack[StudyOptions],
    ) -> Self:
        """A study of `f(rng)`, or `f(rng, size)`, that gives a whole run: a chain, an ensemble or weighted particles.

        The draws lie along the first axis, of an array or of each array in a mapping. Weighted ones are
        `{"draws": ..., "log_weights": ...}`. They may depend on each other, and their number may vary. `distribution`,
        `stationary`, `bias`, `mean`, `variance`, `quantile` and `probability` then judge the law of one draw, picked
        from a run by its weight.

        A run is broken if it has no draws, if its weights are all 0 or one is NaN, or if a draw with a weight is not
        finite. A check on a moment waits for 1,536 runs, which show an event that happens in 1 run of 100.
        """
        return cls(kinds.of_runs(subject), sizes, truth, **options)

    @classmethod
    def from_chains(
        cls, draws: object, truth: PerSize | None = None, *, independent: bool = False, **options: Unpack[StudyOptions]
    ) -> Self:
        """A study of stored chains, after their warm-up. It takes the checks of `Study.runs`, which look once.

        Their error rates are asymptotic. Chains that are too short, or that disagree, are inconclusive.

        Args:
            draws: An array (chain, draw, ...), a mapping of those, or a posterior as ArviZ holds it.
            independent: Your word that the chains ran apart from each other, unlike the walkers of an ensemble. Many
                short chains then serve as well as a few long ones.
        """
        if "sizes" in options:
            raise UsageError("Stored chains have no sizes=. Make one study for each size.")
        chains = StoredChains.of(draws, true_or_false("independent", independent))
        return cls(kinds.of_chains(chains), None, truth, **options)

    @classmethod
    def coupled(
        cls,
        scheme: Scheme | Sampler,
        steps: Sequence[int],
        *,
        exact: Scheme | None = None,
        horizon: float = 1.0,
        noises: int | None = None,
        block: int = BLOCK,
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
        kind = kinds.called(subject, whole_number("block", block), name_of_function(scheme))
        return cls(replace(kind, is_self_compared=exact is None), step_counts(steps), 0.0, **options)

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
        subject = Chain(step, draw, None if steps is None else whole_number("steps", steps), batched)
        return cls(_of_composite(subject, block, options), **options)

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

        The true value is rounded to the dtype of the draws, or to `precision`. Ties are broken at random.

        Args:
            prior: `prior(rng)` gives theta: a number, an array or a mapping of those.
            simulate: `simulate(rng, theta)` gives a data set, of any type.
            fit: `fit(rng, data)` gives posterior draws, shaped as theta with a first axis for the draws; or
                `{"draws": ..., "log_weights": ...}`. It is called twice for each data set.
            log_likelihood: `log_likelihood(theta, data)` is ranked too. Without it, a fit that ignores the data passes.
            batched: The prior is `prior(rng, count)`, and every argument and result has a first axis of that length.
        """
        return cls(_of_composite(Ranks(prior, simulate, fit, log_likelihood, batched), block, options), **options)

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

        The seed is a whole number from 1 to 2^31 - 1. With `sizes`, the program runs for each size. Its stderr goes to
        the terminal. Text, the wrong number of lines, or over 128 MB from one run is refused as bad input.

        Args:
            arguments: The program and its arguments, in which `{seed}`, `{count}` and `{size}` are filled in.
            timeout: Seconds for one run. A run that takes longer, or ends with an error, breaks its replicates.
            block: The count of each run.
        """
        program = Program.of(arguments, number("timeout", timeout, above=0), sized=sizes is not None)
        kind = kinds.called(program, whole_number("block", block), os.path.basename(program.arguments[0]))
        return cls(kind, sizes, truth, **options)

    def _opened(self) -> Source:
        """A new source. A searched study opens one at no point, which shows whether its subject can be called."""
        kind = self.kind.at(dict.fromkeys(self.over)) if self.over else self.kind
        setup = Setup(self.all_sizes, self.seed, self.name, self.run, self._parallel, self._reuse, self.precision)
        return kind.open(kind, replace(setup, streams=self.streams))

    def _changed(self, name: str, **attributes: Any) -> Self:
        """A copy with this name, these attributes and replicates of its own. The run is not told of it."""
        twin = copy.copy(self)
        fresh = {"kind": self.kind.at({}), "identity": replace(self.identity, name=name), "_source": None}
        vars(twin).update(fresh | attributes)
        return twin

    @property
    def name(self) -> str:
        """Decides the random streams, with the seed."""
        return self.identity.name

    @property
    def streams(self) -> str:
        """The name that decides the random streams. A statistic has those of the study that it is taken from."""
        if not (self.kind.streams and self.name.startswith(self._first_name)):
            return self.name
        # A point or a probe adds to the name, and must add the same to the streams.
        return self.kind.streams + self.name.removeprefix(self._first_name)

    @property
    def subject(self) -> Subject | None:
        """What is called for the replicates. Finished results have none."""
        return self.kind.subject

    @property
    def source(self) -> Source:
        if self.over:
            example = ", ".join(f"{name}=..." for name in self.over)
            raise UsageError(f"A study with over= has replicates only at a point. Use study.where({example}).")
        if self._source is None:
            self._source = self._opened()
        return self._source

    @property
    def run(self) -> RunSettings:
        """The settings of its run."""
        return self._run or default_settings()

    def __repr__(self) -> str:
        return f"Study(name={self.name!r}, sizes={self.sizes}, seed={self.seed})"

    def where(self, **parameters: Any) -> Self:
        """The ordinary study at one point of `over=`. Parameters that are left out are still searched.

        The values need not lie in their ranges.
        """
        for name in parameters:
            if name not in self.over:
                open_names = ", ".join(self.over) or "none, since it has no over="
                raise UsageError(f"The study has no open parameter {name!r}. It has {open_names}.")
        if not parameters:
            return self
        chosen = {name: as_in(self.over[name], parameters[name]) for name in self.over if name in parameters}
        if len(chosen) < len(self.over):
            over = {name: Listed([chosen[name]]) if name in chosen else values for name, values in self.over.items()}
            return self._changed(self.name, over=over)
        return self._changed(
            f"{self.name}[{as_arguments(chosen)}]",
            kind=self.kind.at(chosen),
            truth=kept_value("truth", filled(self.truth, chosen)),
            truth_se=kept_value("truth_se", filled(self.truth_se, chosen)),
            parameters=chosen,
            over={},
        )

    def map(self, function: Statistic, truth: PerSize | None = None, **options: Unpack[StudyOptions]) -> "Study":
        """The study of `function(replicate)`, on the same random streams. The subject may then return anything.

        A replicate of `Study.runs` is the whole run. The function may also take names of `over=`. The sizes and the
        options carry over, but for the truth, the unit and the precision, which were those of the outcome itself.
        """
        if not accepts(bound(function, dict.fromkeys([*self.over, *self.parameters])), None):
            raise UsageError("map takes a function of one replicate, such as len or lambda path: path[-1].")
        kind = self.kind.mapped(bound(function, self.parameters), self.sizes is not None)
        carried = StudyOptions(
            over=self.over or None,
            seed=self.seed,
            failure_rate=self.failure_rate,
            settings=self.settings,
            size_name=self.size_name,
            reuse=self._reuse,
            parallel=self._parallel,
            run=self._run,
        )
        return Study(replace(kind, streams=self.streams), self.sizes, truth, **carried | options)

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
        size = self.size_at(at)
        with self.in_use([size]):
            return self.sample(whole_number("replicates", replicates), size)

    def replay(self, replicate: int, at: float | None = None) -> Any:
        """Run one replicate again and return its outcome. Its exception, if any, comes through with its traceback."""
        return self.source.replay(self.size_at(at), whole_number("replicate", replicate, at_least=0))

    @property
    def data(self) -> "xr.Dataset":
        """The replicates last drawn at each size. `drawn` counts them, and sizes with fewer are padded with NaN."""
        from esseen.studies.dataset import as_dataset  # xarray takes half a second to import.

        return as_dataset(self.source.stores).assign_attrs(name=self.name, seed=str(self.seed))

    # What follows is for the layers above, which reach the replicates in no other way.

    @property
    def all_sizes(self) -> Sequence[Size]:
        """The sizes, or None alone for a study that has none."""
        return self.sizes or (None,)

    @property
    def hung(self) -> bool:
        """Whether a call of the subject had to be interrupted in the latest check."""
        return self.source.hung

    def in_use(self, sizes: Sequence[Size] = ()) -> contextlib.AbstractContextManager[None]:
        """Surrounds work that shares one set of replicates at these sizes, by default at all."""
        return self.source.in_use(sizes or self.all_sizes)

    def reach(self, count: int, size: Size, deadline: float = math.inf) -> bool:
        """Draw until there are `count` replicates. False if the monotonic clock passes the deadline first."""
        return self.source.reach(size, count, deadline)

    def sample(self, count: int, size: Size, overflow: bool = False) -> Sample:
        """The first `count` replicates of a study that is in use.

        With `overflow`, an infinite estimate is the largest double, and does not break its replicate.
        """
        self.reach(count, size)
        store = self.source.stores[size]
        if self.kind.is_finished:
            count = store.count
        if self.kind.estimand:
            return one_estimand(self.whole_sample(count, size), self.kind.estimand)
        fields = store.fields(count)
        broken = store.broken(count)
        if overflow:
            fields["estimate"] = np.nan_to_num(fields["estimate"], nan=np.nan)
            broken = broken_rows(fields, store.form)
        worth = self.kind.chains.worth if self.kind.chains else None
        return Sample.of(size, fields, ~broken, self.truth, store.form, self.precision, worth, self.truth_se)

    def whole_sample(self, count: int, size: Size) -> Sample:
        """As `sample`, with the broken replicates left in, and with whether each has `warned` among the extras."""
        self.reach(count, size)
        store = self.source.stores[size]
        fields = store.fields(count)
        sample = Sample.of(
            size, fields, np.ones(count, bool), self.truth, store.form, self.precision, None, self.truth_se
        )
        warned = np.maximum(store.incidents.warned(0, count), sample.extras.get("warned", 0) > 0)
        return replace(sample, extras=sample.extras | {"warned": warned.astype(float)})

    def pace(self, size: Size) -> Pace:
        """What drawing at this size has cost so far."""
        return self.source.pace(size)

    def cautions(self, size: Size) -> list[str]:
        """Why no seed would give the replicates at this size again, if that is so."""
        return self.source.cautions(size)

    def may_share_noise(self, other: "Study") -> bool:
        """Whether a replicate of this study may depend on one of the other. Finished results may come from anywhere."""
        if self.kind.is_finished or other.kind.is_finished:
            return True
        return not self.source.streams.isdisjoint(other.source.streams)

    def on_streams(self, name: str, seed: int, block: int | None = None) -> "Study":
        """A copy that draws on the streams of this name and seed, and that the run does not hear of.

        It takes `block` as its own if it is batched, and the user has stated none.
        """
        if self.kind.is_finished:
            return self
        kind = self.kind.at({})
        if block and kind.has_free_block:
            kind = replace(kind, block=block)
        return self._changed(name, kind=kind, seed=seed, _run=self.run.unheard())

    def read_as(self, statistic: Statistic) -> "Study":
        """A copy whose outcomes pass through this, and whose claims the run records as this study's."""
        return self._changed(self.name, kind=self.kind.mapped(statistic, self.sizes is not None))

    def with_exact_truth(self) -> "Study":
        """This study and its replicates, without `truth_se`."""
        return self if self.truth_se is None else self._changed(self.name, truth_se=None, _source=self.source)

    def portable(self) -> "Study":
        """A copy that can be sent to another process, and that draws in the process that has it."""
        if self.kind.is_finished:
            return self
        return self._changed(self.name, _parallel=False, _run=replace(self.run.unheard(), parallel=False))

    def other_processes(self) -> Pool | None:
        """Those that the study or its run has asked for, if any."""
        return other_processes(self.run, self._parallel)

    @property
    def space(self) -> Space:
        """The points that a search draws from."""
        return Space(self.over, self.seed, self.name)

    def pinnable(self) -> list["Study"]:
        """The studies that a baseline holds for this one: itself, or a few fixed points if it is searched."""
        if not self.over:
            return [self]
        space = Space(self.over, 0, "pins")
        points = [space.simple_point(number, place) for number, place in enumerate(_PINNED_PLACES)]
        return list({study.name: study for study in (self.where(**point.values) for point in points)}.values())

    def with_streams_of(self, name: str) -> "Study":
        """A copy that draws on the streams of this name, and whose claims the run records as this study's."""
        if name == self.name:
            return self
        twin = self.on_streams(name, self.seed)
        return self._changed(self.name, kind=twin.kind, _source=twin.source)

    def companion(self, kind: Kind, name: str | None = None, failure_rate: float | None = None) -> "Study":
        """A study that a check makes to compare this one with. The run does not hear of it.

        It has streams of its own, unless it is given this study's name.
        """
        name = name or f"{self.name} (reference)"
        run = self.run.unheard()
        return Study(kind, name=name, seed=self.seed, failure_rate=failure_rate, parallel=False, run=run)


def _of_composite(subject: Composite, block: int | None, options: StudyOptions) -> Kind:
    if block is not None and not subject.batched:
        raise UsageError("block= is the count of a batched call. Give batched=True too.")
    if "sizes" in options:
        raise UsageError("This kind of study has no sizes=. Make one study for each size.")
    count = whole_number("block", block or BLOCK) if subject.batched else None
    return kinds.called(subject, count, name_of_function(subject.under_test))
