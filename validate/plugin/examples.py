"""Makes one claim of a check that Hypothesis calls for many examples.

Each example names its studies and claims as the first did. The examples share alpha, and none of their studies is
pinned. What is recorded is the finding of the last example that failed, which is the one that Hypothesis has shrunk.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import pytest

from esseen.plugin.state import Made, PytestRecorder

# Hypothesis has no public way to read or change the settings of a test.
_SETTINGS = "_hypothesis_internal_use_settings"


class GivenTests:
    def __init__(self, recorder: PytestRecorder) -> None:
        self._recorder = recorder

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        test: Any = getattr(item, "function", None)
        inner = getattr(getattr(test, "hypothesis", None), "inner_test", None)
        # A project that makes no study keeps its tests as they are.
        if inner is None or inspect.iscoroutinefunction(inner) or "esseen.studies.study" not in sys.modules:
            return (yield)
        settings = getattr(test, _SETTINGS)
        examples = _Examples(self._recorder, settings.max_examples, getattr(item, "funcargs", {}))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(test.hypothesis, "inner_test", examples.around(inner))
            patch.setattr(test, _SETTINGS, _without_deadline(settings, lambda: examples.has_claims))
            try:
                return (yield)
            finally:
                self._recorder.findings += examples.findings()


def _without_deadline(settings: Any, has_claims: Callable[[], bool]) -> Any:
    """The same settings, whose deadline lapses once the test has made a claim. A check draws until it can decide."""

    class Patient(type(settings)):  # type: ignore[misc]
        deadline = property(lambda _: None if has_claims() else settings.deadline)

    return Patient(settings)


class _Examples:
    """The findings of the examples of one test, by the id of their claim."""

    def __init__(self, recorder: PytestRecorder, most: int, fixtures: dict[str, object]) -> None:
        self._recorder = recorder
        self._most = most
        self._fixtures = fixtures
        self._passed: dict[str, list[Made]] = {}
        self._failed: list[Made] = []

    @property
    def has_claims(self) -> bool:
        return bool(self._passed or self._failed)

    def around(self, test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def run_example(*arguments: Any, **named: Any) -> Any:
            example = {name: value for name, value in named.items() if name not in self._fixtures and name != "self"}
            with self._recorder.example(self._most) as findings:
                try:
                    result = test(*arguments, **named)
                finally:
                    self._keep(findings(), example)
                # A false finding fails its example even without an assert, so that Hypothesis shrinks it.
                for made in findings():
                    if not made.finding:
                        raise AssertionError(made.finding)
            return result

        return run_example

    def _keep(self, findings: list[Made], example: dict[str, Any]) -> None:
        false = [made for made in findings if not made.finding.as_expected]
        if false:
            self._failed = [self._at_example(made, example) for made in false]
        for made in findings:
            if made.finding.as_expected:
                self._passed.setdefault(made.finding.id, []).append(made)

    def findings(self) -> list[Made]:
        """One for each claim. A test that failed gives only that, since Hypothesis then stops drawing examples."""
        return self._failed or [self._for_all(passes) for passes in self._passed.values()]

    def _at_example(self, made: Made, example: dict[str, Any]) -> Made:
        from esseen.studies.parameters import in_words

        finding = made.finding
        claim = f"{finding.claim}, at {in_words(example)}"
        sentence = finding.sentence.replace(finding.claim, claim, 1)
        parameters = {**example, **finding.parameters}
        finding = replace(finding, claim=claim, sentence=sentence, parameters=parameters)
        return made._replace(finding=replace(finding, alpha=finding.alpha * self._most))

    def _for_all(self, passes: list[Made]) -> Made:
        from esseen.stats.sentences import headline

        made = max(passes, key=lambda each: each.finding.tolerance)
        claim = f"the claim holds at each of the {len(passes):,} examples of Hypothesis: for one, {made.finding.claim}"
        finding = replace(
            made.finding,
            claim=claim,
            sentence=f"{headline('pass', claim, made.finding.difference)}.",
            replicates=sum(each.finding.replicates for each in passes),
            alpha=made.finding.alpha * max(self._most, len(passes)),
        )
        return made._replace(finding=finding)
