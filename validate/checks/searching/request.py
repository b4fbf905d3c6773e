"""A check as the user called it, from which its claim can be built at any point."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.uncertain_truth import allowing_for_the_truth
from esseen.studies.parameters import Parameters, filled
from esseen.studies.study import Study


@dataclass(frozen=True)
class Request:
    """`build(study, *arguments, **named)` gives the claim, once the study has no parameter left open."""

    build: Callable[..., Claim]
    study: Study
    arguments: Sequence[Any]
    named: Mapping[str, Any]

    def claim(self) -> Claim:
        """The claim about a study without `over`, with any stated value worked out at the study's point."""
        parameters = self.study.parameters
        if not parameters:
            return allowing_for_the_truth(self.build(self.study, *self.arguments, **self.named))
        request = self._with_each(lambda value: filled(value, parameters)).at(parameters)
        return allowing_for_the_truth(self.build(self.study, *request.arguments, **request.named))

    def at(self, parameters: Parameters) -> "Request":
        """The request at a point. A second study gets the parameters that it has open too."""

        def placed(study: Study) -> Study:
            return study.where(**{name: parameters[name] for name in study.over if name in parameters})

        return self.with_studies(placed)

    def with_studies(self, change: Callable[[Study], Study]) -> "Request":
        """The request with each of its studies changed alike."""
        return self._with_each(lambda value: change(value) if isinstance(value, Study) else value)

    def with_options(self, options: Mapping[str, Any]) -> "Request":
        return Request(self.build, self.study, self.arguments, {**self.named, **options})

    def _with_each(self, change: Callable[[Any], Any]) -> "Request":
        named = {name: change(value) for name, value in self.named.items()}
        return Request(self.build, change(self.study), [change(value) for value in self.arguments], named)
