"""The sums, messages and gradients of the CCG example, against enumeration and finite differences."""

import importlib
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

WORDS = ["Tom", "feeds", "the", "cat", "with", "milk"]
CANDIDATES = [
    ["np", "n"],
    [r"(s:dcl\np)/np", r"((s:dcl\np)/pp)/np"],
    ["np/n"],
    ["n", "np"],
    [r"(np\np)/np", r"((s\np)\(s\np))/np", "pp/np"],
    ["np", "n"],
]


@pytest.fixture
def ccg(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[1] / "examples" / "ccg")
    return importlib.import_module


@pytest.fixture
def candidates(ccg):
    return [list(map(ccg("categories").read_category, tags)) for tags in CANDIDATES]


@pytest.fixture
def sentence(ccg, candidates):
    return ccg("chart_parser").SentenceForest.parse(WORDS, candidates)


def enumerate_derivations(forest):
    """Return a row for each derivation, with a 1 for each of its edges."""

    def expand(node):
        if node == 0:
            return [[]]
        incoming = [(edge, left, right) for edge, (head, left, right) in enumerate(forest.edges) if head == node]
        return [[edge, *a, *b] for edge, left, right in incoming for a in expand(left) for b in expand(right)]

    return np.array([np.bincount(edges, minlength=len(forest.edges)) for edges in expand(forest.goals[0])])


def probabilities(scores):
    return np.exp(scores - np.logaddexp.reduce(scores))


def test_inside_outside_and_viterbi_equal_enumeration(sentence):
    derivations = enumerate_derivations(sentence.forest)
    assert len(derivations) > 10
    scores = np.random.default_rng(0).normal(size=derivations.shape[1])
    totals = derivations @ scores
    (log_partition,), marginals = sentence.forest.inside_outside(scores)
    assert log_partition == pytest.approx(np.logaddexp.reduce(totals))
    assert marginals == pytest.approx(probabilities(totals) @ derivations)
    assert sorted(sentence.forest.viterbi(scores)[1]) == np.flatnonzero(derivations[totals.argmax()]).tolist()


@pytest.mark.parametrize("loss", ["likelihood", "precision", "recall", "f1"])
def test_each_loss_equals_enumeration_and_its_gradient_finite_differences(ccg, candidates, sentence, loss):
    gold_tags = [tags[0] for tags in candidates]
    example = sentence.as_example(gold_tags, loss)
    derivations = enumerate_derivations(sentence.forest)
    gold = ccg("dependencies").dependencies(ccg("parsing").parse([{tag: 0} for tag in gold_tags]))
    phrases = [sentence.best(row.astype(float)) for row in derivations]
    found = list(map(ccg("dependencies").dependencies, phrases))
    wrong_cost, missing_cost = ccg("chart_parser").LOSSES[loss]
    costs = [wrong_cost * len(links - gold) + missing_cost * len(gold - links) for links in found]
    is_correct = [
        list(phrase.tags()) == gold_tags and gold <= links for phrase, links in zip(phrases, found, strict=True)
    ]

    used = np.unique(example.features.values)
    weights = np.zeros(ccg("loglinear").FEATURE_COUNT)
    weights[used] = np.random.default_rng(0).normal(scale=0.2, size=len(used))
    totals = derivations @ sentence.factor(weights).scores
    value, gradient = example.loss(weights)
    assert value == pytest.approx(np.logaddexp.reduce(totals + costs) - np.logaddexp.reduce(totals[is_correct]))
    for feature in used[::15]:
        weights[feature] += 1e-6
        assert (example.loss(weights)[0] - value) / 1e-6 == pytest.approx(gradient[feature], abs=1e-4)
        weights[feature] -= 1e-6


def test_belief_propagation_is_exact_without_loops_and_decomposition_finds_the_best(ccg, sentence):
    """A tagger without transitions has a factor for each word, so with the parser it makes a tree."""
    joint = ccg("joint")
    rng = np.random.default_rng(0)
    emissions = rng.normal(size=sum(map(len, CANDIDATES)))
    tagger = joint.tag_lattice([np.arange(len(tags)) for tags in CANDIDATES], emissions, np.zeros((3, 3)))
    parser = joint.Factor(sentence.forest, rng.normal(size=len(sentence.choices)), sentence.choices)
    derivations = enumerate_derivations(sentence.forest)
    choices = derivations @ (sentence.choices[:, None] == np.arange(len(emissions)))
    totals = derivations @ parser.scores + choices @ emissions
    beliefs = parser.tag_marginals(joint.propagate_beliefs(tagger, parser))
    assert beliefs == pytest.approx(probabilities(totals) @ choices, abs=1e-6)
    assert parser.best_tags(joint.decompose(tagger, parser)).tolist() == choices[totals.argmax()].tolist()


@pytest.mark.parametrize("cost", [0, 2])
def test_the_taggers_sums_equal_enumeration(ccg, cost):
    generator = torch.Generator().manual_seed(0)
    emissions = torch.randn(2, 4, 3, dtype=torch.float64, generator=generator, requires_grad=True)
    transitions = torch.randn(3, 3, dtype=torch.float64, generator=generator, requires_grad=True)
    tags = torch.tensor([[0, 2, 1, 1], [2, 0, 0, 0]])
    lengths = [4, 2]
    is_word = torch.arange(4) < torch.tensor(lengths)[:, None]

    def score(row, path):
        steps = sum(transitions[pair] for pair in itertools.pairwise(path))
        return steps + sum(emissions[row, time, tag] + cost * (tag != tags[row, time]) for time, tag in enumerate(path))

    def loss(emissions, transitions):
        return ccg("tagger").softmax_margin(emissions, transitions, tags, is_word, cost)

    expected = sum(
        torch.stack([score(row, path) for path in itertools.product(range(3), repeat=length)]).logsumexp(0)
        - score(row, tags[row, :length].tolist())
        for row, length in enumerate(lengths)
    )
    assert loss(emissions, transitions).item() == pytest.approx(expected.item())
    assert torch.autograd.gradcheck(loss, (emissions, transitions))
