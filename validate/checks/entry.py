"""The way into every check: its claim is decided, or searched if its study has `over=`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from esseen.arguments import fraction
from esseen.checks.judging.claim import Claim, require_study
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import decide
from esseen.checks.judging.options import expectation_of
from esseen.checks.searching.request import Request
from esseen.checks.searching.search import search
from esseen.errors import UsageError
from esseen.stats.planning import Plan
from esseen.stats.stopping import ALPHA

Arguments = ParamSpec("Arguments")


def check(plan: Plan | None = None) -> Callable[[Callable[Arguments, Claim]], Callable[Arguments, Finding]]:
    """Turns a function that builds a claim about a study into the check that gives its finding.

    Args:
        plan: What `replicates_needed` and `tolerance_reached` use for the check. None if its cost depends on the
            subject.
    """

    def make_check(build: Callable[Arguments, Claim]) -> Callable[Arguments, Finding]:
        @functools.wraps(build)
        def run(study: Any, *arguments: Any, **named: Any) -> Finding:
            require_study(study, build.__name__)
            examples = study.run.recorder.examples()
            if examples > 1:
                _require_a_pass(named)
                named["alpha"] = fraction("alpha", named.get("alpha", ALPHA)) / examples
            request = Request(build, study, arguments, named)
            return search(request) if study.over else decide(request.claim())

        vars(run).update(plan=plan, __signature__=inspect.signature(build).replace(return_annotation=Finding))
        return run  # type: ignore[return-value]

    return make_check


def _require_a_pass(options: Any) -> None:
    if expectation_of(options) != "pass":
        raise UsageError(
            "Under @given a claim must be expected to pass, since some examples may. For known= or expect=, give the "
            "strategy to the study, as in Study(subject, over={'a': strategy})."
        )
