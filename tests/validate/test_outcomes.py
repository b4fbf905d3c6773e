"""Sets and other hashable outcomes, and statistics of anything else."""

import enum
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from esseen import Range, Study, UsageError, checks

PAIRS = dict.fromkeys(map(frozenset, itertools.combinations("abcd", 2)), 1 / 6)


class Suit(enum.Enum):
    RED = 1
    BLACK = 2


@dataclass(frozen=True)
class Card:
    suit: Suit
    marks: frozenset


class Edge:
    """Equal edges have different fields."""

    def __init__(self, *ends):
        self.ends = ends

    def __eq__(self, other):
        return set(self.ends) == set(other.ends)

    def __hash__(self):
        return hash(frozenset(self.ends))


class Graph:
    def __init__(self, rng, p=0.3):
        self.edges = [pair for pair in itertools.combinations(range(4), 2) if rng.random() < p]

    def __len__(self):
        return 4

    def __getitem__(self, node):
        return range(4)[node]


def pair(rng):
    return {"abcd"[place] for place in rng.permutation(4)[:2]}


def test_sets(seed):
    assert checks.distribution(Study(pair, seed=seed), PAIRS, tolerance=0.05, strict=True)
    replaced = Study(lambda rng: set(rng.choice(list("abcd"), 2)), seed=seed)
    assert "do not; the first" in checks.distribution(replaced, PAIRS).sentence
    rng = np.random.default_rng(seed)
    finished = Study.from_results([pair(rng) for _ in range(3000)])
    assert checks.distribution(finished, PAIRS, tolerance=0.15, strict=True)
    batched = Study.batched(lambda rng, count: [pair(rng) for _ in range(count)], seed=seed)
    assert checks.distribution(batched, finished, tolerance=0.2, strict=True)


@pytest.mark.parametrize(
    "outcomes",
    [
        [(3,), (2, 1), (1, 1, 1)],
        [None, 1, "one"],
        [((1, 2), (3,)), ((1, 2, 3),), ()],
        [Card(Suit.RED, frozenset("ab")), Card(Suit.BLACK, frozenset("ab")), Suit.RED],
    ],
)
def test_any_hashable_outcome(outcomes, seed):
    law = dict(zip(outcomes, [0.5, 0.3, 0.2], strict=True))
    right = Study(lambda rng: outcomes[np.searchsorted([0.5, 0.8], rng.random())], seed=seed)
    assert checks.distribution(right, law, tolerance=0.06, strict=True)
    assert checks.distribution(Study(lambda rng: outcomes[rng.integers(3)], seed=seed), law).verdict == "fail"


def test_outcomes_match_the_keys_that_they_equal(seed):
    law = {Edge(0, 1): 1 / 3, Edge(0, 2): 1 / 3, Edge(1, 2): 1 / 3}
    assert checks.distribution(Study(lambda rng: Edge(*rng.permutation(3)[:2]), seed=seed), law, tolerance=0.06)


def test_a_condition_never_gets_the_text_of_a_set():
    with pytest.raises(UsageError, match=r"study\.map"):
        checks.always(Study(pair), lambda sets: np.array([len(each) == 2 for each in sets]))


@pytest.mark.parametrize("subject", [Graph, lambda rng: rng.random(rng.integers(1, 9))])
def test_what_cannot_be_read_points_to_map(subject):
    with pytest.raises(UsageError, match=r"study\.map"):
        Study(subject).draw(100)


def test_a_batch_of_graphs_is_not_read_as_their_nodes():
    with pytest.raises(UsageError, match=r"study\.map"):
        Study.batched(lambda rng, count: [Graph(rng) for _ in range(count)]).draw(100)


def test_a_statistic_has_the_streams_of_its_study(seed):
    graphs = Study(Graph, seed=seed)
    edges = graphs.map(lambda graph: len(graph.edges))
    assert edges.draw(20).estimate.tolist() == [len(graphs.replay(index).edges) for index in range(20)]
    assert checks.distribution(edges, stats.binom(6, 0.3), tolerance=0.05)
    assert edges.map(lambda count: 2 * count).replay(5) == 2 * edges.replay(5)


def test_batches_sizes_and_finished_results_are_mapped_by_replicate():
    def paths(rng, count, sizes):
        return [[rng.random(rng.poisson(size) + 1) for size in sizes] for _ in range(count)]

    study = Study.batched(paths, sizes=[2, 50], block=8).map(lambda path: {"length": len(path), "last": path[-1]})
    sample = study.draw(16, at=50)
    assert sample.names == ["length", "last"]
    assert sample.estimate[:, 0].min() > 10
    finished = Study.from_results({"a": [1, 2, 3], "b": [4, 5, 6]}).map(lambda row: row["a"] * row["b"])
    assert finished.draw(3).estimate.tolist() == [4, 10, 18]


def test_a_statistic_is_searched_with_its_study(seed):
    graphs = Study(lambda rng, p: Graph(rng, min(p, 0.5)), over={"p": Range(0.1, 0.9)}, seed=seed)
    shares = graphs.map(lambda graph, p: len(graph.edges) / 6 - p, truth=0)
    assert shares.where(p=0.3).replay(2) == len(graphs.where(p=0.3).replay(2).edges) / 6 - 0.3
    assert checks.bias(shares, replicates=40_000).parameters["p"] > 0.5
