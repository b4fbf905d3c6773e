"""The one policy of all claims: when to look next, when to stop and why, and how many replicates would decide."""

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.state import State, Stop
from esseen.stats.measure import rests_on_approximation
from esseen.stats.needed import replicates_to_decide
from esseen.studies.screens import screening
from esseen.studies.study import Study

_FEW_COMPONENTS = 64


def why_stop(claim: Claim, state: State) -> Stop:
    """Why the claim takes no further look, or "" if it goes on."""
    if state.breakage:
        return "broken"
    if proved_dependence(claim, state):
        return "dependent"
    if state.is_out_of_time:
        return "time_limit"
    if _is_settled(claim, state) and not state.is_suspect:
        return "undecidable" if state.obstacle else "decided"
    if state.is_hopeless:
        return "undecidable"
    is_blinded = state.verdict == "inconclusive" and any(each.is_blinded(surely=True) for each in state.measures)
    if is_blinded and not claim.schedule.effort:
        return "undecidable"
    if state.replicates < claim.schedule.last:
        return ""
    if state.obstacle:
        return "undecidable"
    return "results" if claim.is_finished else "max_replicates"


def next_look(claim: Claim, state: State) -> int:
    """The replicates of the next look. While a verdict must wait, only doublings are looked at.

    To skip a look cannot add to the error rate.
    """
    fewest = fewest_for_a_verdict(claim, state) if state.history else 0
    later = [count for count in claim.schedule.levels if count > state.replicates]
    if state.measures and state.samples[0].dimension > _FEW_COMPONENTS:
        return _sparse_look(claim, state, later, fewest)
    return next((count for count in later if count >= fewest or count.bit_count() == 1), later[-1])


def _sparse_look(claim: Claim, state: State, later: list[int], fewest: float) -> int:
    """With many components, a look costs more than its draws. So it comes only where a verdict is in reach."""
    # A subject that is called for each replicate may be slow, and then a late refutation costs more than a look.
    longest_leap = 4 if claim.study.kind.block else 2
    growth = min(0.9 * state.measures[0].width_ratio ** 2, longest_leap)
    wanted = max(state.replicates * growth, fewest)
    effort = claim.schedule.effort
    # A look just before the effort would be repeated at once.
    if effort and state.replicates < effort < longest_leap * wanted:
        wanted = effort
    return next((count for count in later if count >= wanted), later[-1])


def has_reached_its_effort(claim: Claim, state: State) -> bool:
    return claim.schedule.effort is not None and state.replicates >= claim.schedule.effort


def fewest_for_a_verdict(claim: Claim, state: State) -> float:
    """The replicates that a verdict waits for, so that dependent rows or a rare event have had the chance to show."""
    block = max(screened_block(study) for study, _ in claim.targets)
    asymptotic = rests_on_approximation(state.measures) if state.history else claim.cost.is_asymptotic
    return claim.schedule.fewest_for_a_verdict(block, asymptotic)


def screened_block(study: Study) -> int:
    """How many of a study's rows come from one call and might thus depend on each other, or 0 if none can."""
    return 0 if study.kind.is_independent else study.kind.stride


def needed(claim: Claim, state: State) -> int | None:
    """About how many replicates would decide the claim, before its first look or after any. None if that is unknown."""
    if state.is_hopeless:
        return None
    usual = claim.cost.usual(claim.schedule.alpha)
    return replicates_to_decide(state.history, state.looks, usual, fewest_for_a_verdict(claim, state))


def proved_dependence(claim: Claim, state: State) -> str:
    """How the replicates depend on each other, with the fix, if the latest screen proves that they do."""
    doubts = zip(state.doubts, claim.targets, strict=False)
    proved = [doubt for doubt, (study, _) in doubts if doubt.pvalue < _false_alarm(claim, state, study)]
    return min(proved).symptom if proved else ""


def _false_alarm(claim: Claim, state: State, study: Study) -> float:
    """The bound on the p-value of independence below which a study gets no verdict."""
    if not study.kind.is_finished:
        return screening.FALSE_ALARM
    level = screening.FINISHED_ALARM
    # A false alarm must not make a true claim flaky. A refutation that it withholds fails the test all the same.
    if state.verdict != "fail":
        level = min(level, claim.schedule.alpha)
    return level / len(claim.targets)


def _is_settled(claim: Claim, state: State) -> bool:
    """Whether the look gives an end that more replicates need not confirm, provided that they are independent."""
    if has_reached_its_effort(claim, state):
        return state.verdict != "inconclusive" or bool(state.obstacle or state.widened)
    if state.verdict == "inconclusive" or state.obstacle:
        return False
    if state.verdict == "pass" and any(look.premature for look in state.looks):
        return False
    return state.replicates >= fewest_for_a_verdict(claim, state)
