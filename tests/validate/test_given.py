"""A check under Hypothesis's `@given` is one claim."""

import pytest

GIVEN = """
import time
from hypothesis import example, given, settings, strategies as st

@settings(max_examples=12, database=None, deadline=50)
@given(n=st.integers(0, 1000))
def test_it(tmp_path_factory, n):
    def subject(rng, count):
        return rng.normal(n >= {least}, size=count)
    time.sleep(0.08)
    {statement}checks.bias(Study.batched(subject, truth=0, {name}), tolerance=0.3, first_look=512)
"""


def written(project, least, statement="assert ", name=""):
    project.write("test_it.py", GIVEN.format(least=least, statement=statement, name=name))


@pytest.mark.parametrize("name", ["", "name='own'"])
def test_a_true_claim_is_one_claim_with_one_alpha_and_no_deadline_or_pin(project, name):
    written(project, 2000, name=name)
    done = project.pytest("test_it.py", "--esseen-pin=pins.json")
    assert done.returncode == 0, done.stdout
    [claim] = project.summary()["claims"]
    assert claim["verdict"] == "pass"
    assert claim["alpha"] == pytest.approx(1e-6)
    assert "each of the 12 examples" in claim["headline"]
    pins = project.path / "pins.json"
    assert not pins.exists() or claim["study"] not in pins.read_text()


@pytest.mark.parametrize("statement", ["assert ", ""])
def test_a_false_claim_gives_the_shrunk_example(project, statement):
    written(project, 7, statement)
    done = project.pytest("test_it.py")
    assert done.returncode == 1
    summary = project.summary()
    [claim] = summary["claims"]
    assert claim["verdict"] == "fail"
    assert claim["headline"].endswith("at n = 7")
    assert "at n = 7" in done.stdout
    assert not summary["problems"]


def test_a_test_that_makes_no_claim_keeps_its_deadline(project):
    written(project, 0, statement="# ")
    done = project.pytest("test_it.py")
    assert done.returncode == 1
    assert "DeadlineExceeded" in done.stdout
