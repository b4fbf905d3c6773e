"""`Study.chain` with `invariance`, and `Study.posterior` with `uniformity`."""

import math

import numpy as np
import pytest
from scipy import signal, stats

from esseen import Study, UsageError, checks

AFFORDABLE = {"tolerance": 0.1, "strict": True, "max_replicates": 5000}


def normals(rng, count):
    return rng.standard_normal((count, 2))


def autoregression(memory, spread=1.0):
    return lambda rng, x: memory * x + spread * math.sqrt(1 - memory**2) * rng.standard_normal(np.shape(x))


def gibbs(correlation, stale=False):
    """It changes the state in place."""

    def step(rng, state):
        old, spread = state["a"], math.sqrt(1 - correlation**2)
        state["a"] = rng.normal(correlation * state["b"], spread)
        state["b"] = rng.normal(correlation * (old if stale else state["a"]), spread)
        return state

    def draw(rng):
        a = rng.normal()
        return {"a": a, "b": rng.normal(correlation * a, math.sqrt(1 - correlation**2))}

    return step, draw


def test_a_right_kernel_passes_in_5000_chains():
    assert checks.invariance(Study.chain(*gibbs(0.8)), **AFFORDABLE)


def test_a_kernel_that_keeps_only_the_marginals_is_refuted():
    def step(rng, x):
        return rng.standard_normal(x.shape)

    def draw(rng, count):
        return normals(rng, count) @ np.array([[1, 0.6], [0, 0.8]])

    finding = checks.invariance(Study.chain(step, draw, batched=True))
    assert "component 0 and component 1 have too low a correlation" in finding.sentence
    assert finding.figure.attrs["kind"] == "matrix"


@pytest.mark.parametrize("memory", [0.0, 0.9, 0.99])
def test_the_steps_suit_the_kernels_memory(memory):
    study = Study.chain(autoregression(memory, 0.9), normals, batched=True)
    finding = checks.invariance(study)
    assert finding.verdict == "fail"
    assert finding.figure["ratio"][[0, -1]].max() < 1
    assert 0.02 * memory <= memory**study.subject.steps <= 0.5


@pytest.mark.parametrize(
    "step",
    [
        lambda rng, x: x,
        lambda rng, x: -x,
        lambda rng, x: x * rng.choice([-1, 1], x.shape),
        autoregression(0.99999),
        lambda rng, x: np.column_stack([rng.standard_normal(len(x)), x[:, 1]]),
    ],
)
def test_a_chain_that_hardly_moves_is_never_certified(step):
    finding = checks.invariance(Study.chain(step, normals, batched=True), tolerance=0.5)
    assert finding.verdict == "inconclusive"
    assert "the start is remembered" in finding.sentence


def test_stated_steps_are_kept_and_still_must_move():
    assert checks.invariance(Study.chain(autoregression(0.9), normals, steps=20, batched=True), **AFFORDABLE)
    assert not checks.invariance(Study.chain(autoregression(0.9), normals, steps=1, batched=True), **AFFORDABLE)


def test_no_replicate_depends_on_the_pilot():
    tuned = Study.chain(autoregression(0.5), lambda rng: np.random.normal(), name="x")
    values = tuned.draw(50).estimate
    stated = Study.chain(autoregression(0.5), lambda rng: np.random.normal(), steps=tuned.subject.steps, name="x")
    assert stated.replay(7) == values[7]


def test_a_kernel_that_copies_the_global_generator_gets_new_numbers_at_each_step():
    def step(rng, x):
        own = np.random.RandomState()
        own.set_state(np.random.get_state())
        return autoregression(0.9)(own, x)

    assert checks.invariance(Study.chain(step, normals, batched=True), **AFFORDABLE)


def test_a_kernel_that_changes_is_tuned_again():
    settings = {"memory": 0.0}
    study = Study.chain(lambda rng, x: autoregression(settings["memory"])(rng, x), normals, batched=True)
    assert checks.invariance(study, **AFFORDABLE)
    settings["memory"] = 1.0
    assert checks.invariance(study, **AFFORDABLE).verdict == "inconclusive"


def test_a_kernel_that_raises_is_counted_as_broken():
    def step(rng, x):
        return 1 / int(rng.random() > 0.01) * rng.normal()

    assert checks.invariance(Study.chain(step, lambda rng: rng.normal()), expect="broken")


def posterior(width=1.0, shift=0.0, memory=0.0, draws=99, ignores_data=False, **options):
    def fit(rng, y):
        noise = rng.standard_normal((len(y), draws))
        noise[:, 1:] *= math.sqrt(1 - memory**2)
        noise = signal.lfilter([1], [1, -memory], noise)
        mu = noise if ignores_data else y[:, None] / 2 + math.sqrt(0.5) * (shift + width * noise)
        return {"mu": mu, "unused": rng.random((len(y), draws, 2)), "diverging": None}

    return Study.posterior(
        lambda rng, count: {"mu": rng.standard_normal(count), "unused": rng.random((count, 2))},
        lambda rng, theta: rng.normal(theta["mu"]),
        fit,
        batched=True,
        block=64,
        **options,
    )


def log_likelihood(theta, y):
    return stats.norm.logpdf(y - theta["mu"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"width": 0.7}, "too narrow"), ({"width": 1.4}, "too wide"), ({"shift": 0.3}, "draws are too high")],
)
def test_a_wrong_posterior_is_refuted_by_name(fault, words):
    finding = checks.uniformity(posterior(**fault), max_replicates=1000)
    assert finding.headline == "Refuted that the posterior is calibrated in mu"
    assert words in finding.sentence


def test_the_log_likelihood_exposes_a_fit_that_ignores_the_data():
    blind = checks.uniformity(posterior(ignores_data=True, draws=9), **AFFORDABLE)
    assert blind
    assert "log_likelihood=" in blind.notes[0]
    finding = checks.uniformity(posterior(ignores_data=True, draws=9, log_likelihood=log_likelihood))
    assert finding.headline == "Refuted that the posterior is calibrated in the log likelihood"
    assert checks.uniformity(posterior(draws=9, log_likelihood=log_likelihood), **AFFORDABLE)


def test_autocorrelated_draws_are_judged_unless_they_are_too_few():
    assert checks.uniformity(posterior(memory=0.8, draws=300), **AFFORDABLE)
    assert checks.uniformity(posterior(memory=0.8, draws=300, width=0.8), expect="fail")
    short = checks.uniformity(posterior(memory=0.99, draws=100), **AFFORDABLE)
    assert (short.verdict, "Run the sampler for longer" in short.sentence) == ("inconclusive", True)


def test_interleaved_walkers_pass():
    def fit(rng, y):
        noise = rng.standard_normal((len(y), 60, 8))
        noise[:, 1:] *= math.sqrt(1 - 0.8**2)
        return y[:, None] / 2 + math.sqrt(0.5) * signal.lfilter([1], [1, -0.8], noise, axis=1).reshape(len(y), -1)

    study = Study.posterior(lambda rng, n: rng.normal(size=n), lambda rng, mu: rng.normal(mu), fit, batched=True)
    assert checks.uniformity(study, **AFFORDABLE)


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.8, "pass"), (0.95, "fail")])
def test_ties_of_a_discrete_parameter_are_broken(accuracy, verdict):
    study = Study.posterior(
        lambda rng: rng.random() < 0.5,
        lambda rng, coin: coin == (rng.random() < 0.8),
        lambda rng, seen: seen == (rng.random(20) < accuracy),
        lambda coin, seen: math.log(0.8 if coin == seen else 0.2),
    )
    assert checks.uniformity(study, **AFFORDABLE).verdict == verdict


def normal(rng, *_):
    return rng.normal()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: checks.invariance(Study(normal)), "Study.chain"),
        (lambda: Study.chain(lambda x: x, normal), r"step\(rng, x\)"),
        (lambda: Study.chain(normal, normals), "batched=True"),
        (lambda: Study.chain(normal, normal, block=8), "batched=True"),
        (lambda: Study.chain(lambda rng, x: None, normal).draw(2), "must return the new state"),
        (lambda: Study.chain(lambda rng, x: (x, True), normal).draw(2), "the new state alone"),
        (lambda: Study.posterior(normal, normal, normal).draw(2), r"need the shape \(draws\)"),
        (lambda: Study.posterior(normal, normal, lambda rng, y: np.ones((4, 9))).draw(2), "chains end to end"),
        (lambda: Study.posterior(lambda rng: {"a": 1}, normal, lambda rng, y: {"b": [1]}).draw(2), "no draws of a"),
        (lambda: Study.posterior(normal, normal, lambda r, y: [1, 2], lambda t, y: [0, 0]).draw(2), "Sum it"),
        (lambda: checks.uniformity(posterior(), ranks=99), "Leave out ranks="),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()
