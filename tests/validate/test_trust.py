"""What the error rate rests on: independent replicates, of the subject as it is now, and enough of them."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from scipy import signal, stats

from esseen import Study, checks
from esseen.studies.screens import screening
from esseen.studies.screens.dependence import dependence

LAWS = {
    "normal": lambda rng, count: rng.standard_normal(count),
    "Poisson": lambda rng, count: rng.poisson(2, count),
    "0/1": lambda rng, count: rng.random(count) < 0.05,
    "Cauchy": lambda rng, count: rng.standard_cauchy(count),
}


def chain(rng, count, memory):
    return signal.lfilter([1], [1, -memory], rng.standard_normal(count + 1000))[1000:]


def antithetic(rng, count):
    half = rng.standard_normal(count // 2)
    return np.concatenate([half, -half])


def lanes(rng, count):
    row = np.arange(count)
    return rng.random(count)[row // 32 + 2 * (row % 32)]


DEPENDENT = {
    "one chain": lambda rng, count: chain(rng, count, 0.99),
    "a short memory": lambda rng, count: chain(rng, count, 0.7),
    "a heavy-tailed chain": lambda rng, count: stats.cauchy.ppf(stats.norm.cdf(chain(rng, count, 0.9) * 0.436)),
    "a shared term": lambda rng, count: rng.standard_normal(count) + rng.standard_normal(),
    "a shared scale": lambda rng, count: rng.standard_normal(count) / np.sqrt(rng.chisquare(3)),
    "a shared probability": lambda rng, count: rng.random(count) < rng.beta(2, 20),
    "one component": lambda rng, count: rng.standard_normal((count, 30)) + (np.arange(30) == 29) * rng.normal(),
    "a small pool of seeds": lambda rng, count: np.random.default_rng(rng.integers(5)).standard_normal(count),
    "antithetic rows": antithetic,
    "resampled rows": lambda rng, count: rng.choice(rng.standard_normal(count), count),
    "lanes that share a stream": lanes,
}


@pytest.mark.parametrize("draw", DEPENDENT.values(), ids=DEPENDENT)
@pytest.mark.parametrize(
    "check", [checks.bias, lambda study: checks.quantile(study, 0.97, 0.5)], ids=["bias", "quantile"]
)
def test_dependent_rows_get_no_verdict(draw, check):
    for seed in range(5):
        finding = check(Study.batched(draw, truth=0.0, seed=seed))
        assert finding.verdict == "inconclusive"
        assert "depend on each other" in finding.sentence


def test_a_shared_draw_shows_even_if_one_block_would_decide():
    assert checks.bias(Study.batched(DEPENDENT["a shared term"], truth=0.0, block=2**15)).verdict == "inconclusive"
    assert checks.bias(Study.batched(LAWS["normal"], truth=0.0, block=2**15))


def test_a_chain_that_goes_on_from_call_to_call_is_named():
    state = [0.0]

    def step(rng):
        state[0] = 0.99 * state[0] + rng.standard_normal()
        return state[0]

    assert "from call to call" in checks.mean(Study(step), at_most=-0.1).sentence


def test_failures_that_come_in_blocks_are_no_rate():
    def subject(rng, count):
        return np.where(rng.random(count) < 0.2 * rng.random(), np.nan, rng.random(count))

    assert "in failures" in checks.failure_rate(Study.batched(subject, failure_rate=0.2)).sentence


@pytest.mark.parametrize("draw", LAWS.values(), ids=LAWS)
def test_the_screen_keeps_to_its_level(draw):
    rng, intact = np.random.default_rng(0), np.ones(4096, dtype=bool)
    pvalues = np.array([dependence(draw(rng, 4096).astype(float), intact, 512).pvalue for _ in range(400)])
    assert pvalues.min() > screening.FALSE_ALARM
    assert stats.binom.sf((pvalues < 0.05).sum() - 1, 400, 0.05) > 1e-6


def test_a_refutation_that_a_pool_of_seeds_explains_says_so():
    def pooled(seeds):
        return Study(lambda rng: np.random.default_rng(rng.integers(seeds)).standard_normal())

    assert "wide range" in checks.distribution(pooled(100), stats.norm()).notes[0]
    assert not checks.distribution(pooled(2**32), stats.norm(1)).notes
    assert not checks.distribution(Study(lambda rng: rng.poisson(900) / 7), stats.norm()).notes


@pytest.mark.parametrize("batched", [False, True])
def test_a_subject_that_only_copies_the_global_state_gets_a_fresh_one(batched):
    def subject(rng, count=None):
        state = np.random.get_state()
        value = np.random.random(count)
        np.random.set_state(state)
        return value

    study = Study.batched(subject) if batched else Study(subject)
    assert len(np.unique(study.draw(5000).estimate)) == 5000


def one_normal(rng):
    return rng.standard_normal()


def test_the_run_and_its_certificate_carry_cautions_and_headlines(project):
    project.write(
        "test_own.py",
        """
        def test_it():
            own = np.random.default_rng()
            study = Study.batched(lambda rng, count: own.standard_normal(count), truth=0.0)
            assert checks.bias(study, title="It is unbiased")
        """,
    )
    result = project.pytest()
    assert result.returncode == 0
    for text in (result.stdout, (project.path / "esseen-report/summary.md").read_text(), project.page()):
        assert "Certified that the bias is within 0.05 sd" in text
    for text in (
        result.stdout,
        (project.path / "esseen-report/summary.md").read_text(),
        project.page().partition("<main>")[0],
    ):
        assert "test_own:test_it:1 gave another value" in text


class BoxMuller:
    spare = None

    def __call__(self, rng):
        value, self.spare = self.spare, None
        if value is None:
            value, self.spare = rng.standard_normal(2)
        return value


@pytest.mark.parametrize("earlier_calls", [0, 1, 2])
def test_a_spare_value_is_a_caution_every_time(earlier_calls):
    subject = BoxMuller()
    for _ in range(earlier_calls):
        subject(np.random.default_rng(0))
    study = Study(subject, truth=0.0)
    for _ in range(3):
        assert "keeps state between calls" in checks.quantile(study, 0.5, 0, tolerance=0.2).cautions[0]
    assert not checks.quantile(Study(one_normal), 0.5, 0, tolerance=0.2).cautions


def spiked(rng, count):
    return rng.exponential(size=count) + 10_000 * (rng.random(count) < 0.001)


@pytest.mark.parametrize("limit", [{}, {"time_limit": 1e6}, {"max_replicates": 2**15}])
def test_an_unbounded_mean_waits_for_a_rare_value(limit):
    for seed in range(15):
        study = Study.batched(spiked, seed=seed)
        assert checks.mean(study, at_most=2, **limit).verdict != "pass"
        assert checks.mean(study, at_least=5, **limit).verdict != "fail"
        assert checks.variance(study, 1, tolerance=0.5, **limit).verdict != "pass"


@pytest.mark.parametrize(
    ("fewer", "replicates"), [({}, 14_336), ({"first_look": 1024}, 1024), ({"max_replicates": 2000}, 2000)]
)
def test_a_verdict_on_a_mean_names_the_rarest_event_that_it_would_have_seen(fewer, replicates):
    finding = checks.mean(Study.batched(LAWS["normal"]), at_most=2, **fewer)
    assert (finding.verdict, finding.replicates) == ("pass", replicates)
    rarest = float(finding.sentence.partition("any event of probability ")[2].split()[0])
    assert 1e-7 < (1 - rarest) ** replicates <= 1e-6


def test_a_bounded_mean_does_not_wait():
    assert checks.mean(Study(lambda rng: rng.random()), at_most=0.9, support=(0, 1)).replicates < 2**14


def fragile(rng):
    try:
        if rng.random() < 0.3:
            warnings.warn("no convergence", UserWarning, stacklevel=1)
    except UserWarning:
        return np.nan
    return rng.random()


def test_the_subject_runs_under_the_users_warning_filters():
    study = Study(fragile, failure_rate=0.05)
    for action, verdict, notes in [("default", "pass", 1), ("error", "fail", 1), ("ignore", "pass", 0)]:
        with warnings.catch_warnings(action=action):
            finding = checks.failure_rate(study)
        assert (finding.verdict, len(finding.notes), finding.cautions) == (verdict, notes, ())


def test_the_subject_runs_under_the_users_numpy_error_handling():
    study = Study(lambda rng: np.exp(-800 * rng.random()))
    assert checks.probability(study, at_most=0.5, event=lambda x: x > 0.5)
    with np.errstate(under="raise"):
        assert "FloatingPointError" in checks.probability(study, at_most=0.5, event=lambda x: x > 0.5).sentence


@pytest.mark.parametrize(
    "derive",
    [
        lambda seeds: np.random.SeedSequence(**seeds.state),
        lambda seeds: np.random.SeedSequence(seeds.entropy, spawn_key=(*seeds.spawn_key, 1), pool_size=seeds.pool_size),
        lambda seeds: type(seeds)(seeds.entropy).spawn(1)[0],
        lambda seeds: seeds.pool.tolist(),
        lambda seeds: seeds.spawn(2)[seeds.n_children_spawned - 1],
        lambda seeds: pickle.loads(pickle.dumps(seeds)).spawn(1)[0],
        lambda seeds: copy.deepcopy(seeds),
        lambda seeds: seeds if isinstance(seeds, np.random.SeedSequence) and "entropy" in repr(seeds) else 0,
    ],
)
def test_rng_has_the_seed_sequence_of_any_generator(derive):
    def subject(rng):
        return np.random.default_rng(derive(rng.bit_generator.seed_seq)).random()

    subject(np.random.default_rng())
    study = Study(subject)
    values = study.draw(50).estimate
    assert len(np.unique(values)) == 50
    assert study.replay(7) == values[7]
