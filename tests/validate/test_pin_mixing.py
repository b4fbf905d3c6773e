"""The pin of a chain guards how fast it mixes, which the law of its end states does not show."""

import numpy as np
import pytest

from esseen import RunSettings, Study
from esseen.baselines.comparing import compare, mismatch
from esseen.baselines.pinning import pin


def normal(rng, count):
    return rng.standard_normal(count)


def chain(step, draw=normal, seed=0, **options):
    return Study.chain(step, draw, batched=True, block=4096, name="a", seed=seed, parallel=False, **options)


def judged(study, baseline):
    [(finding, _)] = compare(study, baseline)
    return finding


def metropolis(scale):
    def step(rng, x):
        proposal = x + scale * rng.standard_normal(len(x))
        return np.where(np.log(rng.random(len(x))) < (x**2 - proposal**2) / 2, proposal, x)

    return step


def autoregression(root):
    return lambda rng, x: root * x + np.sqrt(1 - root**2) * rng.standard_normal(len(x))


def test_a_shorter_metropolis_step_fails_and_the_same_one_passes_on_any_seed():
    baseline = pin(chain(metropolis(2.4)))
    slow = judged(chain(metropolis(0.2)), baseline)
    assert (slow.verdict, "loss of mixing" in slow.measures[0].name) == ("fail", True)
    assert [judged(chain(metropolis(2.4), seed=seed), baseline).verdict for seed in range(5)] == ["pass"] * 5


def test_the_share_that_crosses_the_median_is_sheppards():
    """Two normals of correlation r have unlike signs with probability arccos(r) / pi."""
    [size] = pin(chain(autoregression(0.9), steps=8)).sizes
    assert size.steps == 4
    assert size.figures["share of chains that cross the median"] == pytest.approx(np.arccos(0.9**4) / np.pi, abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(0.7, 0.85, "fail"), (0.7, 0.3, "pass"), (-0.5, 0, "pass"), (0.5, -0.99, "fail"), (0.5, 1, "fail")],
    ids=["slower", "faster", "independent after overshooting", "mirror image", "stuck"],
)
def test_only_a_loss_of_mixing_fails(old, new, verdict):
    baseline = pin(chain(autoregression(old), steps=1))
    assert judged(chain(autoregression(new), steps=1), baseline).verdict == verdict


@pytest.mark.parametrize("ones", [0.1, 0.97])
def test_a_discrete_component_is_guarded_by_its_name(ones):
    def gibbs(rate, keys):
        def draw(rng, count):
            state = {"x": rng.standard_normal(count), "included": rng.random(count) < ones}
            return {key: state[key] for key in keys}

        def step(rng, state):
            count = len(state["x"])
            fresh = draw(rng, count)
            fresh["included"] = np.where(rng.random(count) < rate, fresh["included"], state["included"])
            return fresh

        return chain(step, draw, steps=1)

    baseline = pin(gibbs(0.8, ["x", "included"]))
    assert judged(gibbs(0.8, ["included", "x"]), baseline).verdict == "pass"
    slow = judged(gibbs(0.1, ["included", "x"]), baseline)
    assert (slow.verdict, slow.measures[0].name.endswith("of included")) == ("fail", True)


def test_a_sampler_is_not_compared_with_the_pin_of_a_chain():
    assert mismatch(Study.batched(normal), pin(chain(autoregression(0.5)))) == "it is no longer a chain"


def test_a_plain_kernel_may_change_its_state_in_place():
    def in_place(root):
        def step(rng, x):
            x *= root
            x += np.sqrt(1 - root**2) * rng.standard_normal(2)
            return x

        return Study.chain(step, lambda rng: normal(rng, 2), steps=2, parallel=False, run=RunSettings(replicates=4096))

    baseline = pin(in_place(0.3))
    assert [judged(in_place(root), baseline).verdict for root in (0.3, 0.99)] == ["pass", "fail"]
