"""A claim is a value that one step advances, and a study gives its replicates through one protocol."""

import ast
import copy
from pathlib import Path

import numpy as np
import pytest

from esseen import Experiment, Look, Measure, RunSettings, Study, checks, intervals, judge
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.state import State
from esseen.checks.judging.step import advance
from esseen.studies.settings import Recorder

VALIDATE = Path(__file__).parents[2] / "validate"


def normal(shift=0.0, **options):
    return Study.batched(lambda rng, count: shift + rng.standard_normal(count), truth=0.0, **options)


def small_mean(level, sample):
    return Look([Measure("the mean", intervals.widened_student(sample.estimate, level), -0.03, 0.03)], bounds=2)


def test_claims_that_take_turns_end_as_each_does_alone():
    studies = [normal(name="right"), normal(0.06, name="wrong")]
    claims = [Claim(study, "own", "the mean is small", small_mean, 0.03) for study in studies]
    states = [State(), State()]
    with claims[0].in_use(), claims[1].in_use():
        while not all(state.stop for state in states):
            states = [
                state if state.stop else advance(claim, state) for claim, state in zip(claims, states, strict=True)
            ]
    assert [state.verdict for state in states] == ["pass", "fail"]
    for study, state in zip(studies, states, strict=True):
        alone = judge(study, "own", "the mean is small", small_mean, tolerance=0.03)
        assert len(state.history) > 1
        assert state.stop == "decided"
        assert state.replicates == alone.replicates
        assert tuple(state.measures) == alone.measures


def test_a_step_leaves_the_earlier_state_as_it_was():
    claim = Claim(normal(), "own", "the mean is small", small_mean, 0.03)
    with claim.in_use():
        first = advance(claim, State())
        second = advance(claim, first)
        assert list(first.history) == [first.replicates]
        assert advance(claim, first).measures == second.measures


def one_chain():
    state = [0.0]

    def step(rng):
        state[0] = 0.9 * state[0] + rng.normal()
        return state[0]

    return Study(step, truth=0)


CAUSES = {
    "broken": lambda: checks.bias(Study(lambda rng: np.nan, truth=0)),
    "dependent": lambda: checks.bias(one_chain()),
    "time_limit": lambda: checks.bias(normal(), time_limit=1e-9),
    "max_replicates": lambda: checks.bias(normal(), max_replicates=2000),
    "results": lambda: checks.bias(Study.from_results(normal().draw(512).estimate, truth=0)),
    "undecidable": lambda: checks.probability(normal(), at_most=1, event=lambda x: x > 0),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_finding_with_no_verdict_gives_its_cause(cause):
    finding = CAUSES[cause]()
    assert finding.outcome == ("broken" if cause == "broken" else "inconclusive")
    assert finding.cause == cause
    assert finding.to_json()["cause"] == cause


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (1, "fail")])
def test_a_verdict_has_no_cause_even_at_the_last_look(shift, verdict):
    finding = checks.bias(normal(shift), tolerance=0.5, max_replicates=1024)
    assert finding.verdict == verdict
    assert finding.cause == ""


def test_an_assert_leaves_a_finding_as_it_was():
    finding = checks.bias(normal(1))
    before = copy.copy(vars(finding))
    assert not finding
    assert vars(finding) == before


class Listening(Recorder):
    def __init__(self):
        self.heard = []

    def on_study(self, study):
        self.heard.append(study.name)

    def on_finding(self, finding, identity):
        self.heard.append(finding.id)


def walk(rng, x):
    return 0.5 * x + rng.normal(0, 0.75**0.5)


KINDS = {
    "plain": lambda **options: Study(lambda rng: rng.normal(), **options),
    "batched": normal,
    "chain": lambda **options: Study.chain(walk, lambda rng: rng.normal(), **options),
    "cell": lambda **options: Experiment(lambda rng: rng.normal(), {"it": lambda rng, x: x}, **options).study("it"),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_copy_has_the_streams_of_its_own_name_and_seed_and_goes_unheard(make):
    recorder = Listening()
    study = make(name="one", seed=1, run=RunSettings(recorder=recorder))
    own = study.draw(8).estimate
    heard = list(recorder.heard)
    assert np.array_equal(study.on_streams(study.name, 1).draw(8).estimate, own)
    assert np.array_equal(study.on_streams(study.name, 2).draw(8).estimate, make(name="one", seed=2).draw(8).estimate)
    fresh = study.on_streams("two", 1)
    assert not np.isin(fresh.draw(8).estimate, own).any()
    assert not fresh.may_share_noise(study)
    assert checks.mean(fresh, at_most=9, first_look=64)
    assert recorder.heard == heard


def nodes_outside(folder):
    for path in VALIDATE.rglob("*.py"):
        if folder not in path.relative_to(VALIDATE).parts:
            yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_bytes())))


def test_nothing_outside_studies_reaches_into_a_source():
    """`finding.source` is a text, so only what is looked up on a `source` counts."""
    reaching = {
        name
        for name, node in nodes_outside("studies")
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(("study.source", "than.source"))
    }
    assert not reaching


def test_nothing_outside_studies_asks_for_the_type_of_a_subject():
    asking = {
        name
        for name, node in nodes_outside("studies")
        if isinstance(node, ast.Call)
        and ast.unparse(node).startswith("isinstance(")
        and ".subject" in ast.unparse(node)
    }
    assert not asking
