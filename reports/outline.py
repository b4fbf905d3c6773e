"""Arranges a run's claims by suite, topic and theorem, and decides how much of that a page opens with."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from esseen.reports import words
from esseen.reports.formats import by_value

ClaimRecord = dict[str, Any]

# What a cover lists on a screen. A print keeps as many of those rows as fit on its page.
_CLAIMS_ON_COVER, _TOPICS_ON_COVER, _MODULES_ON_COVER = 30, 40, 8
_RANKS = {outcome: rank for rank, outcome in enumerate(words.OUTCOMES)}
_FROM_NO_TEST = "cell"
_NO_FACTORS = ("truth", "seed", "unit", "failure rate", "standard error of the truth")


@dataclass(frozen=True)
class Topic:
    """The claims of one test function, with all its parameters. `about` is the rest of its docstring.

    It is `unfinished` if the test broke, so that its claims may not be all that its title promises.
    """

    number: int
    title: str
    module: str
    about: str
    claims: list[ClaimRecord]
    unfinished: bool

    @property
    def rank(self) -> int:
        """Topics with a refutation come first, and those with only passes and controls last."""
        ranks = (_rank(claim) for claim in self.claims if claim["standing"] not in ("certified", "control"))
        return min(ranks, default=len(_RANKS) - self.unfinished)

    @property
    def plain_claims(self) -> list[ClaimRecord]:
        """The passes at the limits asked for, and the controls that are as expected."""
        return [claim for claim in self.claims if words.marks(claim) in (["certified"], ["control"])]


@dataclass(frozen=True)
class Suite:
    """`modules` are the docstrings of its files, by their stems."""

    number: int
    name: str
    about: str
    modules: Mapping[str, str]
    topics: list[Topic]

    @property
    def claims(self) -> list[ClaimRecord]:
        return [claim for topic in self.topics for claim in topic.claims]


class Outline:
    """Numbers the claims of a summary in the order of the page, and adds to each what its card needs.

    Attributes:
        open_claims: Those that are not as expected, refutations first.
        known_bugs: Those that are marked as known bugs, and still show them.
        widened: Those that passed at wider limits than were asked for.
        detail: What the cover lists one by one: "claims", "topics" or "suites".
        scopes: The suites whose docstrings stand on the cover.
    """

    def __init__(self, summary: Mapping[str, Any]) -> None:
        self.claims = sorted(summary["claims"], key=_order)
        self._by_id = {claim["id"]: claim for claim in self.claims}
        for number, claim in enumerate(self.claims, 1):
            claim |= {"number": number, "place": summary["places"].get(claim["id"]), "controls": []}
            claim["variant"] = "" if _module(claim) == _FROM_NO_TEST else claim["test"].partition("[")[2][:-1]
        for control, twin in summary["twins"].items():
            self._by_id[control]["twin"] = self._by_id.get(twin)
            if twin:
                self._by_id[twin]["controls"].append(self._by_id[control])
        self._broken = {_words_of(problem["test"].replace(".py::", ":", 1)) for problem in summary["problems"]}
        self.suites = self._suites(summary["front"])
        self.topics = [topic for suite in self.suites for topic in suite.topics]
        self.open_claims = sorted((claim for claim in self.claims if not claim["as_expected"]), key=_rank)
        self.known_bugs = [claim for claim in self.claims if claim["standing"] == "known"]
        self.widened = list(filter(words.is_widened, self.claims))
        self.detail = "topics" if len(self.topics) <= _TOPICS_ON_COVER else "suites"
        if len(self.claims) <= _CLAIMS_ON_COVER:
            self.detail = "claims"
        described = [suite for suite in self.suites if suite.modules and suite.name not in summary["front"]["suites"]]
        self.scopes = described[:_MODULES_ON_COVER]
        self.theorems = [self._theorem(number, each) for number, each in enumerate(summary["theorems"], 1)]

    def _suites(self, front: Mapping[str, Any]) -> list[Suite]:
        suites, numbers = list[Suite](), itertools.count(1)
        for name, of_suite in itertools.groupby(self.claims, lambda claim: claim["suite"]):
            topics = []
            for (function, title), group in itertools.groupby(of_suite, lambda each: (_function(each), each["topic"])):
                claims = list(group)
                about = front["tests"].get(claims[0]["test"], "")
                unfinished = _words_of(claims[0]["test"]) in self._broken
                topics.append(Topic(next(numbers), title or function, _module(claims[0]), about, claims, unfinished))
                cells = {claim["study"] for claim in claims if "method" in claim["settings"]}
                for claim in claims:
                    claim["under"] = topics[-1]
                    # The claims on the cells of an experiment read alike, and a comparison names only its rival.
                    is_alike = len(cells) > 1 and claim["study"] in cells and claim["title"] == claim["headline"]
                    if is_alike or claim["check"] == "better":
                        claim["variant"] = _cell(claim)
            about, modules = front["suites"].get(name, ""), front["modules"].get(name, {})
            suites.append(Suite(len(suites) + 1, name, about, modules, topics))
        return suites

    def _theorem(self, number: int, theorem: Mapping[str, Any]) -> dict[str, Any]:
        # What speaks against it comes first, then its evidence, then its controls.
        claims = sorted((self._by_id[key] for key in theorem["claims"]), key=lambda each: (_rank(each), each["number"]))
        standing = _standing(theorem, {words.outcome(claim) for claim in claims})
        for claim in claims:
            claim.setdefault("theorems", []).append((number, theorem["name"], theorem["title"]))
        return {**theorem, "number": number, "claims": claims, "standing": standing}


def _standing(theorem: Mapping[str, Any], outcomes: set[str]) -> str:
    """A theorem holds only if a claim of it was certified, and all the others are as expected."""
    if not outcomes:
        return ""
    if outcomes & {"refuted", "missed", "mended", "broken", "known"}:
        return "unconfirmed"
    if "inconclusive" in outcomes or "certified" not in outcomes:
        return "undecided"
    return "consequence" if theorem["consequence"] else "corrected" if theorem["correction"] else "printed"


def _cell(claim: ClaimRecord) -> str:
    """The method and the condition that a claim is about."""
    if "method" not in claim["settings"]:
        return str(claim["study"])
    return ", ".join(f"{name}={value}" for name, value in claim["settings"].items() if name not in _NO_FACTORS)


def _module(claim: ClaimRecord) -> str:
    return str(claim["test"].partition(":")[0])


def _function(claim: ClaimRecord) -> str:
    return str(claim["test"].partition("[")[0].partition(":")[2] or claim["test"])


def _words_of(test: str) -> tuple[str, ...]:
    """The file's stem and the function's name, which pytest's name for a test shares with ours."""
    return tuple(re.findall(r"\w+", test.partition("[")[0].rpartition("/")[2]))


def _order(claim: ClaimRecord) -> tuple[Any, ...]:
    return claim["suite"], _module(claim), claim["position"][0], by_value(claim["test"]), claim["position"][1]


def _rank(claim: ClaimRecord) -> int:
    return _RANKS[words.outcome(claim)]
