"""Where a check hands over its claim, and gets the finding that the run has recorded."""

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.options import Heading, Options, describe
from esseen.checks.judging.progress import last_state
from esseen.checks.judging.timing import planned
from esseen.checks.judging.wording import finding_of, stand_in

_WAYS_TO_SHORTEN = "Doubling the tolerance takes a quarter of that, and replicates= fixes the effort."


def decide(claim: Claim) -> Finding:
    """Take a claim to its verdict, and record the finding. `esseen plan` gets the claim's cost in place of that."""
    study = claim.study
    recorder = study.run.recorder
    heading = describe(claim.check, study.identity, recorder, claim.options, Options)
    if study.run.plan:
        with claim.in_use():
            recorder.on_plan(*planned(claim, f"{study.name}/{claim.check}/{heading['label']}"))
        return stand_in(claim, heading)
    finding = decided(claim, heading)
    recorder.on_finding(finding, study.identity)
    return finding


def decided(claim: Claim, heading: Heading) -> Finding:
    """The finding of a claim, which is not recorded."""
    with claim.in_use():
        state = last_state(
            claim, f"{claim.study.name}/{claim.check}", "" if claim.schedule.effort else _WAYS_TO_SHORTEN
        )
        return finding_of(claim, state, heading)
