"""`judge`, by which users make a check of their own."""

from collections.abc import Callable, Sequence
from typing import Unpack

from esseen.checks.entry import check as _check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.stats.measure import Look, Words
from esseen.stats.planning import Cost
from esseen.stats.stopping import CAP, FIRST_LOOK, StoppingRule
from esseen.studies.sample import Size
from esseen.studies.study import Study


@_check()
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
    first: int = FIRST_LOOK,
    cap: int = CAP,
    rule: StoppingRule | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Decide a claim of your own, and record the finding.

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
        first: The default for `first_look`.
        cap: The default for `max_replicates`.
        rule: Places the looks, and shares alpha among them, in place of the usual rule.
    """
    return Claim(
        study,
        check,
        claim,
        look,
        tolerance,
        options,
        cost=Cost(first_look=first, cap=cap),
        sizes=sizes,
        against=against,
        joint=joint,
        counts_failures=counts_failures,
        reads_texts=reads_texts,
        rule=rule,
    )
