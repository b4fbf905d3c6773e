"""Advances a claim by one look: draws, screens and measures. Verdicts, plans, pins and `solve` all use it."""

import math
import time

import numpy as np

from esseen.checks.judging import components, policy
from esseen.checks.judging.claim import Claim, Target
from esseen.checks.judging.state import State
from esseen.stats.measure import Measure, by_weight
from esseen.stats.widening import widened
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.screens.dependence import NONE, Dependence


def advance(claim: Claim, state: State, deadline: float = math.inf) -> State:
    """The state after one more look. The claim must be in use, and must not have stopped.

    Args:
        deadline: No call of the subject begins once the monotonic clock has passed this.
    """
    replicates = policy.next_look(claim, state)
    with default_error_handling():
        for study, size in claim.targets:
            if not study.reach(replicates, size, deadline):
                return _with_stop(claim, state._replace(is_out_of_time=True))
        samples = [claim.sample(target, replicates) for target in claim.targets]
        state = state._replace(replicates=replicates, samples=samples, is_screened=False, widened=None, lead=None)
        return _with_stop(claim, _looked(claim, state))


def default_error_handling() -> np.errstate:
    """NumPy's defaults for a check's own arithmetic, whatever the user has set. The subject runs under the user's."""
    return np.errstate(all="warn", under="ignore")


def _looked(claim: Claim, state: State) -> State:
    """The state with its new samples measured, unless they cannot be trusted."""
    level = claim.schedule.levels[state.replicates]
    failure_rates = _failure_rates(claim, state, level / 2)
    for (study, _), sample in zip(claim.targets, state.samples, strict=True):
        breakage = screening.why_broken(study, sample, failure_rates.get(sample), claim.counts_failures)
        if breakage:
            return state._replace(breakage=breakage)
    # The screen comes before any verdict. It also comes early and after a doubt, to end a hopeless wait.
    if state.is_suspect or not state.measures:
        state = _screened(claim, state)
        if policy.proved_dependence(claim, state):
            return state
    state = _measured(claim, state, level, list(failure_rates.values()))
    if policy.has_reached_its_effort(claim, state) and state.verdict == "inconclusive" and not state.obstacle:
        return _widened_unless_led(claim, state)
    return state


def _with_stop(claim: Claim, state: State) -> State:
    """The state with what the policy makes of it. Only broken replicates end a claim without a screen."""
    if not policy.why_stop(claim, state):
        return state
    if not (state.is_screened or state.breakage):
        state = _screened(claim, state)
    return state._replace(stop=policy.why_stop(claim, state))


def _measured(claim: Claim, state: State, level: float, failure_rates: list[Measure]) -> State:
    """The state with the check's intervals. Stated failure rates have taken half of the level to refute."""
    started = time.monotonic()
    looks, difference, bounds = components.look(
        claim,
        state,
        to_pass=level * claim.schedule.pass_share,
        to_refute=level / 2 if failure_rates else level,
        may_widen=policy.has_reached_its_effort(claim, state),
        among_others=bool(failure_rates),
    )
    # A refuted side claim comes first, since it says more exactly what is wrong.
    own = [side for look in looks for side in look.side_claims.values() if side.verdict == "fail"]
    own += [measure for look in looks for measure in look.measures]
    measures = by_weight([*own, *failure_rates]) if own else []
    # The first look also imports modules and reads the law, which no later one repeats.
    seconds = time.monotonic() - started if state.history else 0.0
    return state._replace(
        looks=looks,
        difference=difference,
        bounds=bounds,
        measures=measures,
        history={**state.history, state.replicates: measures},
        is_asymptotic=not all(measure.interval.exact for measure in own),
        seconds_to_measure=seconds,
    )


def _widened_unless_led(claim: Claim, state: State) -> State:
    """A fixed effort passes at the tolerance that it certifies, unless a measure points outside the asked limits."""
    level = claim.schedule.lead_level
    exceeded = [rate for rate in _failure_rates(claim, state, level).values() if rate.verdict == "fail"]
    lead = exceeded[0] if exceeded else components.lead(claim, state.samples, level)
    if lead:
        return state._replace(lead=lead, followed_a_lead=True)
    return state._replace(widened=widened(state.measures, claim.tolerance, claim.cost.loosest))


def _failure_rates(claim: Claim, state: State, level: float) -> dict[Sample, Measure]:
    """The rate of failures in each sample whose study states one. Their intervals share the level."""
    if claim.counts_failures:
        return {}
    drawn = zip(claim.targets, state.samples, strict=True)
    stated = {sample: study.failure_rate for (study, _), sample in drawn if study.failure_rate}
    return {sample: screening.failure_measure(sample, rate, level / len(stated)) for sample, rate in stated.items()}


def _screened(claim: Claim, state: State) -> State:
    doubts = [_doubt(claim, target, sample) for target, sample in zip(claim.targets, state.samples, strict=False)]
    return state._replace(doubts=doubts, is_screened=True)


def _doubt(claim: Claim, target: Target, sample: Sample) -> Dependence:
    """The strongest evidence that the replicates of one target depend on each other."""
    effort = claim.schedule.effort
    fewest = claim.schedule.fewest_to_screen(policy.screened_block(target.study))
    # A fixed effort may judge too few blocks to show their dependence, and then has more drawn for that alone.
    if effort and effort <= sample.replicates < fewest:
        sample = claim.sample(target, fewest)
    found = screening.independence(target.study, sample)
    is_constant_by_law = not found.pvalue and claim.allowances and claim.allowances.admits_constant(sample)
    return NONE if is_constant_by_law else found
