"""The stored form of a finding. It is apart from `Finding`, so that reading a run imports no check."""

from typing import Any, TypedDict


class Accuracy(TypedDict):
    """The spread, RMSE or mean width of a study, in its own units, with its standard error."""

    name: str
    estimate: float
    se: float


class Judgement(TypedDict):
    """The fields mean what they do in `Finding`. An infinite or missing number is None."""

    id: str
    study: str
    check: str
    label: str
    verdict: str
    expected: str
    broken: bool
    as_expected: bool
    replicates: int
    alpha: float
    alpha_asymptotic: float
    tolerance: float
    claim: str
    sentence: str
    statement: str
    source: str
    reason: str
    known: str
    needed: int | None
    standing: str
    title: str
    headline: str
    cautions: list[str]
    certified: float | None
    cause: str
    limit: str
    asked: float | None
    notes: list[str]
    settings: dict[str, str]
    measures: list[dict[str, Any]]
    accuracy: list[Accuracy]
    phrases: dict[str, str]
