"""Methods that see the same data sets, over a grid of conditions."""

import functools
import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from esseen.arguments import fraction, true_or_false, whole_number
from esseen.errors import UsageError
from esseen.experiments.archive import Archive, KeptCells
from esseen.experiments.design import Condition, Design, factors_taken, name_of, with_levels
from esseen.experiments.running import Row, performance_of
from esseen.experiments.solving import Goal, Solution, solved
from esseen.performance.table import Performance
from esseen.studies import kinds
from esseen.studies.kinds import Kind
from esseen.studies.replicates.calls import Subject
from esseen.studies.sample import Size, kept_value
from esseen.studies.settings import RunSettings, default_settings, name_of_function, stated_run
from esseen.studies.source import Setup
from esseen.studies.study import Study
from esseen.studies.subjects.shared_data import MethodCell, Shelf
from esseen.studies.values.flattening import OfAllMethods
from esseen.studies.values.labels import labels_of


class Experiment:
    """A simulation study. Replicate i of a condition is one data set, of which each method gets its own copy.

    The mean of an extra number is the measure "mean KEY". The key "df" instead gives each replicate's degrees of
    freedom to `performance`. Up to 256 MB of data sets are kept, and others are generated again when needed. Each
    table, search and check draws anew, unless there is a `store` or `reuse`.

    Args:
        generate: `generate(rng, ...)` gives one data set. It gets the factors that it names.
        methods: By name, `method(rng, data, ...)`, which also gets the factors that it names. It returns what the
            subject of a `Study` does. Beside `estimate`, further keys are extra numbers, such as a count of iterations.
        factors: The levels of each factor, for a full grid. A mapping gives labels to levels that are objects.
        conditions: In place of `factors`, a list of mappings from factor to level.
        truth: The name of a factor, a number or the like of an estimate, or a function of the factors that it names.
            A mapping by estimand may name more than one method estimates.
        truth_se: Its standard error, in any of those forms, if it was itself simulated.
        store: A folder that keeps all replicates, so that later runs draw only what is missing. It is your word that
            `generate` and the methods have not changed.
        name: Decides the random streams, with the seed, the condition and the method's name.
        seed, failure_rate, reuse, parallel, run: As for a `Study`.
    """

    def __init__(
        self,
        generate: Subject,
        methods: Mapping[str, Subject],
        factors: Mapping[str, Any] | None = None,
        *,
        conditions: Sequence[Mapping[str, Any]] | None = None,
        truth: Any = None,
        truth_se: Any = None,
        store: str | os.PathLike[str] | None = None,
        name: str | None = None,
        seed: int | None = None,
        failure_rate: float | None = None,
        reuse: bool | None = None,
        parallel: bool | Executor | None = None,
        run: RunSettings | None = None,
    ) -> None:
        if not (isinstance(methods, Mapping) and methods and all(isinstance(each, str) for each in methods)):
            raise UsageError("methods must map names to functions, such as {'mean': lambda rng, data: data.mean()}.")
        self._design = Design(factors, conditions)
        self._generate = generate
        self.methods = dict(methods)
        known = list(self._design.levels)
        self._generate_takes = factors_taken(generate, "generate", known, "rng")
        self._method_takes = {
            label: factors_taken(method, f"The method {label!r}", known, "rng", "data")
            for label, method in methods.items()
        }
        if truth is None and truth_se is not None:
            raise UsageError("truth_se= is the standard error of the experiment's truth. Give truth= too.")
        self._truth = self._by_condition("truth", truth)
        self._truth_se = self._by_condition("truth_se", truth_se)
        used = {*self._generate_takes, *(each for taken in self._method_takes.values() for each in taken)}
        unused = [each for each in self._design.varying(self.conditions) if each not in used]
        if unused:
            raise UsageError(
                f"Neither generate nor a method has an argument {unused[0]!r}. Add it, or drop that factor."
            )
        self._run = stated_run(run, parallel) or default_settings()
        self._unheard = self._run.unheard()
        self._parallel = parallel
        self._failure_rate = None if failure_rate is None else fraction("failure_rate", failure_rate)
        self.seed = whole_number("seed", self._run.seed if seed is None else seed, at_least=0)
        self.name = self._run.recorder.identify(name, name_of_function(generate)).name
        self._reuse = self._run.reuse if reuse is None else true_or_false("reuse", reuse)
        self._archive = None if store is None else Archive(store, self.name, self.seed)
        # A store is read anew for each table and check, which tests that the code still gives its replicates.
        self._reuse &= store is None
        self._shelf = Shelf(self._reuse)
        self._kinds: dict[str, Kind] = {}
        self._studies: dict[str, Study] = {}

    @property
    def conditions(self) -> list[Condition]:
        """Each condition, as a mapping from factor to level."""
        return self._design.conditions

    def __repr__(self) -> str:
        return f"Experiment(name={self.name!r}, methods={list(self.methods)}, conditions={len(self.conditions)})"

    def study(self, method: str, /, sizes: str | None = None, estimand: str | None = None, **levels: Any) -> Study:
        """One method in one condition, as an ordinary study. Asking again gives the same one.

        `sizes` names a numeric factor whose levels serve as the study's sizes. If just one such factor is left out, it
        is that one. With `estimand`, the study is of that one of the method's estimates, and fails only where it does.
        """
        self._require_method(method)
        left_out = [name for name in self._design.levels if name not in levels and self._design.is_numeric(name)]
        left_out = [name for name in left_out if len(self._design.levels[name]) > 1]
        if sizes is None and len(left_out) == 1 and self._design.is_grid and min(self._design.levels[left_out[0]]) > 0:  # type: ignore[operator]
            sizes = left_out[0]
        if sizes is not None and sizes not in left_out:
            raise UsageError(f"sizes={sizes!r} must name a factor with several numbers for levels, and none chosen.")
        conditions = self._design.matching(levels, sizes)
        by_size: dict[Size, Condition] = {each[sizes] if sizes else None: each for each in conditions}  # type: ignore[misc]
        shown = {name: label for name, label in conditions[0].items() if name != sizes}
        name = self._name_of(method, shown)
        own_name = f"{name} ({estimand})" if estimand else name
        if own_name not in self._studies:

            def stated(value_in: Callable[[Condition], Any]) -> Any:
                values = {size: value_in(each) for size, each in by_size.items()}
                return values if sizes and next(iter(values.values())) is not None else next(iter(values.values()))

            self._studies[own_name] = Study(
                replace(self._kind(name, method, by_size), estimand=estimand or ""),
                list(by_size) if sizes else None,  # type: ignore[arg-type]
                stated(self._truth),
                truth_se=stated(self._truth_se),
                name=own_name,
                seed=self.seed,
                failure_rate=self._failure_rate,
                settings={"method": method, **({"estimand": estimand} if estimand else {}), **shown},
                run=self._run,
            )
        return self._studies[own_name]

    def drop(self, method: str) -> None:
        """Delete a method's replicates at this seed from the store, so that they are drawn again."""
        if self._archive is None:
            raise UsageError("drop deletes replicates from the store, but this experiment has no store=.")
        if method not in self.methods and not self._archive.folder(str(method)).exists():
            self._require_method(method)
        self._archive.drop(method)

    def performance(
        self, replicates: int = 1000, *, level: float = 0.95, df: Any = None, reference: str | None = None
    ) -> Performance:
        """Bias, RMSE, coverage and the other measures of every method in every condition, with Monte Carlo errors.

        Args:
            level: That of intervals built from `se`. Power is that of a test at 1 - level.
            df: Their degrees of freedom: a number, or a function of the factors. By default they are normal.
            reference: The method that `relprec` compares with. By default the first.
        """
        if reference is not None:
            self._require_method(reference)
        rows = []
        for condition in self.conditions:
            truth = self._truth(condition), self._truth_se(condition)
            studies = {method: self._cell(method, condition, *truth) for method in self.methods}
            rows.append(Row(condition, studies, self._at(df, condition)))
        count = whole_number("replicates", replicates, 2)
        level = fraction("level", level)
        return performance_of(self.name, rows, count, level, reference or next(iter(self.methods)), self._run.recorder)

    def solve(
        self,
        factor: str,
        method: str,
        /,
        *,
        power: float | None = None,
        width: float | None = None,
        level: float = 0.95,
        df: Any = None,
        precision: float = 0.05,
        confidence: float = 0.99,
        max_replicates: int = 200_000,
        **levels: Any,
    ) -> Solution:
        """The value of a factor, such as the sample size, at which a method reaches this power or this mean width.

        It is the least such value if the power rises with the factor, or the width falls. The search starts at the
        factor's levels, and keeps to whole numbers if they are such.

        Args:
            level, df: As for `performance`.
            precision: The search ends once the interval reaches about this share of the value to each side.
            confidence: The probability that the interval holds the true value.
            max_replicates: Where the search ends in any case, with a wider interval.
        """
        self._require_method(method)
        self._design.require_factor(factor)
        starts = sorted(self._design.levels[factor]) if self._design.is_numeric(factor) else []
        if factor in levels or not (starts := [each for each in starts if each > 0]):  # type: ignore[operator]
            raise UsageError(
                f"solve searches along {factor}, which needs a level above 0 to start from, and none chosen."
            )
        condition = self._design.matching(levels, factor)[0]

        def cell_at(value: float) -> tuple[Study, float | None]:
            return self._cell(method, condition | {factor: value}), self._at(df, condition | {factor: value})

        return solved(
            factor,
            method,
            cell_at,
            starts,  # type: ignore[arg-type]
            Goal.of(power, width, fraction("level", level)),
            precision=fraction("precision", precision),
            confidence=fraction("confidence", confidence),
            most=whole_number("max_replicates", max_replicates),
            recorder=self._run.recorder,
        )

    def _require_method(self, method: str) -> None:
        if not isinstance(method, str) or method not in self.methods:
            raise UsageError(f"There is no method {method!r}. The methods are {list(self.methods)}.")

    def _name_of(self, method: str, condition: Condition) -> str:
        return f"{self.name}:{method}[{name_of(condition)}]".removesuffix("[]")

    def _cell(self, method: str, condition: Condition, truth: Any = None, truth_se: Any = None) -> Study:
        """One method in one condition, as a study that is no test of the run."""
        name = self._name_of(method, condition)
        kind = self._kind(name, method, {None: condition})
        return Study(kind, truth=truth, truth_se=truth_se, name=name, seed=self.seed, run=self._unheard)

    def _kind(self, name: str, method: str, by_size: Mapping[Size, Condition]) -> Kind:
        if name not in self._kinds:
            cells = {}
            for size, condition in by_size.items():
                values = self._design.values(condition)
                cells[size] = MethodCell(
                    self._name_of(method, condition),
                    f"{self.name}[{name_of(condition)}]",
                    with_levels(self._generate, self._generate_takes, values),
                    with_levels(self.methods[method], self._method_takes[method], values),
                )
            setup = Setup(list(cells), self.seed, name, self._run, self._parallel, self._reuse)
            conditions = {size: name_of(each) for size, each in by_size.items()}
            keeper_of = functools.partial(KeptCells, self._archive, method, conditions) if self._archive else None
            self._kinds[name] = kinds.of_cells(cells, setup, self._shelf, keeper_of)
        return self._kinds[name]

    def _by_condition(self, what: str, stated: Any) -> Callable[[Condition], Any]:
        """From the name of a factor, a value, or a function of the factors."""
        if isinstance(stated, str):
            self._design.require_factor(stated)
        taken = factors_taken(stated, what, self._design.levels) if callable(stated) else []

        def value_in(condition: Condition) -> Any:
            values = self._design.values(condition)
            value = values[stated] if isinstance(stated, str) else stated
            value = with_levels(value, taken, values)() if callable(value) else value
            is_by_name = isinstance(value, Mapping) and labels_of(value)
            return OfAllMethods(value) if is_by_name else kept_value(what, value)

        return value_in

    def _at(self, df: float | Callable[..., float] | None, condition: Condition) -> float | None:
        if callable(df):
            df = with_levels(df, factors_taken(df, "df", condition), self._design.values(condition))()
        if not (df is None or (isinstance(df, numbers.Real) and 0 < float(df) <= math.inf)):
            raise UsageError(f"df must be a number above 0, or a function of the factors that gives one, not {df!r}.")
        return None if df is None else float(df)
