"""The one way from a claim about a study to a recorded finding."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from esseen.checks.judging.components import Looker
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.forecast import Forecast
from esseen.checks.judging.options import CAP, Defaults, Options, describe, schedule_of
from esseen.checks.judging.reading import Allowances, Reading
from esseen.checks.judging.timing import planned
from esseen.checks.judging.trial import Outcome, Trial
from esseen.checks.judging.wording import Statement, worded
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.measure import Look, Words
from esseen.stats.planning import Cost
from esseen.stats.stopping import FIRST_LOOK, Schedule, StoppingRule
from esseen.stats.widening import widened
from esseen.studies.replicates.watchdog import interrupting_after
from esseen.studies.sample import Size
from esseen.studies.study import Study


def judge(
    study: Study,
    check: str,
    claim: Words,
    look: Callable[..., Look],
    *,
    tolerance: float,
    sizes: Sequence[Size] | None = None,
    against: Study | None = None,
    joint: bool = False,
    counts_failures: bool = False,
    reads_texts: bool = False,
    allowances: Allowances | None = None,
    first: int = FIRST_LOOK,
    cap: int = CAP,
    cost: Cost | None = None,
    rule: StoppingRule | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Decide a claim, and record the finding.

    It passes when all its intervals lie inside their limits, and fails when one lies wholly outside.

    Args:
        check: The name of the check.
        claim: What a pass certifies, with its limits, worded to follow "Certified that"; or a function that gives
            that for any tolerance.
        look: `look(level, sample)` gives intervals that all hold together with probability 1 - level. It gets a sample
            for each size, and is called for each component of a vector estimate unless `joint`.
        tolerance: The check's tolerance, for the record.
        sizes: The sizes to draw at. By default the one that `at` picks.
        against: A second study, whose sample comes last.
        counts_failures: The claim is about the broken replicates, so they are left for `look` to judge.
        reads_texts: `look` can judge a subject that returns texts.
        allowances: What the claimed law allows of infinite and of constant draws.
        first: The default for `first_look`.
        cap: The default for `max_replicates`.
        cost: What the planner knows of the claim, which places the looks and serves forecasts.
        rule: Places the looks, and shares alpha among them, in place of the usual rule.
    """
    require_study(study, check)
    recorder = study.run.recorder
    described = describe(check, study.identity, recorder, options, Options)
    where = "" if sizes else sentences.at_size(study.size_at(options.get("at")), study.size_name)
    sizes, cost = sizes or [study.size_at(options.get("at"))], cost or Cost()
    targets = [(study, size) for size in sizes]
    if against is not None:
        shared = against.sizes is not None and sizes[-1] in against.sizes
        targets.append((against, against.size_at(sizes[-1] if shared else None)))
    finished = study.source.stores[sizes[0]].count if all(each.source.finished for each, _ in targets) else None
    schedule = schedule_of(options, study, Defaults(first, cap, cost, rule), finished)

    forecast = Forecast(f"{study.name}/{check}", targets, schedule, cost.usual(schedule.alpha), recorder)
    reading, statement = Reading(counts_failures, reads_texts, allowances), Statement(claim, tolerance, where)
    widen = functools.partial(widened, tolerance=tolerance, loosest=cost.loosest)
    # NumPy's default error handling, whatever the user has set. The subject still runs under the user's.
    with (
        recorder.checking(schedule.time_limit),
        interrupting_after(schedule.time_limit),
        contextlib.ExitStack() as stack,
    ):
        for each in dict(targets):
            stack.enter_context(each.source.in_use([size for owner, size in targets if owner is each]))
        if study.run.plan:
            follows_run = described["expected"] == "pass" and "replicates" not in options and finished is None
            recorder.on_plan(
                *planned(f"{study.name}/{check}/{described['label']}", targets, schedule, cost, follows_run)
            )
            return _unjudged(described, statement)
        with np.errstate(all="warn", under="ignore"):
            outcome = Trial(targets, Looker(look, joint), reading, schedule, forecast.before_look, widen).run()
            fields = worded(outcome, statement, schedule, forecast.needed(outcome))
    names = {name: text for name, text in [("size_name", study.size_name), ("unit", study.unit)] if text}
    if names and (figure := fields.get("figure_data")):
        fields["figure_data"] = replace(figure, values={**figure.values, **names})
    if fields["verdict"] == "inconclusive":
        fields["limit"] = _limit_reached(outcome, schedule, finished is not None)
    finding = Finding(**described, **fields, alpha=schedule.alpha, settings=_settings(study, sizes))
    recorder.on_finding(finding, study.identity)
    return finding


def _limit_reached(outcome: Outcome, schedule: Schedule, is_finished: bool) -> str:
    if outcome.out_of_time:
        return "time_limit"
    if outcome.stopped or outcome.hopeless or outcome.replicates < max(schedule.levels):
        return ""
    return "results" if is_finished else "max_replicates"


def _unjudged(described: dict[str, Any], statement: Statement) -> Finding:
    """As expected, so that its test goes on to the next claim. It is not recorded."""
    broken = described["expected"] == "broken"
    verdict: Any = "fail" if broken else described["expected"]
    fields: dict[str, Any] = {"claim": str(statement), "sentence": "It was only timed, and not judged."}
    return Finding(**described, **fields, verdict=verdict, broken=broken, tolerance=statement.tolerance)


def require_study(study: object, check: str) -> None:
    if not isinstance(study, Study):
        raise UsageError(
            f"{check} takes a Study first, not a {type(study).__name__}. Wrap a function in Study(...), "
            "or finished results in Study.from_results(...)."
        )


def _settings(study: Study, sizes: Sequence[Size]) -> Mapping[str, str]:
    settings = dict(study.settings)
    if study.sizes:
        settings[study.size_name or ("sizes" if len(sizes) > 1 else "size")] = ", ".join(f"{each:g}" for each in sizes)
    if study.unit:
        settings["unit"] = study.unit
    if isinstance(study.truth, np.ndarray):
        settings["truth"] = np.array2string(study.truth, threshold=8, formatter={"float": "{:.8g}".format})
    if study.failure_rate:
        settings["failure rate"] = f"at most {study.failure_rate:g}"
    return settings if study.source.finished else settings | {"seed": str(study.seed)}
