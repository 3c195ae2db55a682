"""The phrase decoder's further features, and the three ways to apply them, against brute force."""

import dataclasses
import itertools
import random

import numpy as np
import pytest
import torch
from enumeration import derivations, enumerate_translations, random_case, side_of

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD, SPECIALS
from dragoman.features.network import FeatureNetwork, Shape
from dragoman.features.orientations import distinct_turns
from dragoman.features.reading import Inventory, Reading, affiliations
from dragoman.features.recurrent import RecurrentFeature, SplitByOrder, source_places, source_tokens
from dragoman.features.source_inputs import SentenceInput
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.features.support import cover_with_phrases, weigh_words
from dragoman.features.units import Units
from dragoman.features.word_classes import induce_classes
from dragoman.phrase.decoder import Decoder, SearchSettings
from dragoman.phrase.features import Phrases, score_whole
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.rescoring import Rescoring

VOCABULARY = 40
SPELLINGS = [""] * SPECIALS + [f"w{word % 2}" for word in range(SPECIALS, VOCABULARY)]


def as_links(rows):
    return Ragged.from_lengths(
        np.array([link for own in rows for link in own], np.int32).reshape(-1, 2), map(len, rows)
    )


def whole(sources, targets, links):
    sources = Ragged.from_rows(sources)
    return sources, Phrases.whole(sources, np.arange(len(sources)), Ragged.from_rows(targets), as_links(links))


def random_pairs(rng, count):
    """Each as pieces of source, target and links, which are minimum translation units."""
    words, odds = range(SPECIALS, VOCABULARY), 1 / np.arange(1, VOCABULARY - SPECIALS + 1) ** 1.5
    sizes = [[rng.choices([1, 1, 1, 2, 3], k=2) for _ in range(rng.randint(1, 5))] for _ in range(count)]
    return [
        [
            (rng.choices(words, odds, k=i), rng.choices(words, odds, k=j), list(itertools.product(range(i), range(j))))
            for i, j in own
        ]
        for own in sizes
    ]


def joined(pairs):
    sides = [[], [], []]
    for pieces in pairs:
        source, target, links = [], [], []
        for own_source, own_target, own_links in pieces:
            links += [(i + len(source), j + len(target)) for i, j in own_links]
            source, target = source + own_source, target + own_target
        for side, own in zip(sides, (source, target, links), strict=True):
            side.append(own)
    return whole(*sides)


def random_feature(kind="words", seed=0, precision="fp32", **shape):
    sources, pairs = joined(random_pairs(random.Random(seed), 40))
    reading, of_sources = Reading.learn(kind, sources, pairs, SPELLINGS), Inventory.count(sources.values, SPELLINGS)
    shape = Shape(**{"cell": "gru", **shape}, tokens=reading.inventory.size, width=10, source_tokens=of_sources.size)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = FeatureNetwork(shape, torch.rand(shape.tokens) * 9).requires_grad_(False)
        for weight in [*network.parameters(), *([network.source.projection] if shape.source == "sentence" else [])]:
            weight.normal_(0, 0.4)
    return RecurrentFeature(network, reading, of_sources, precision), network, reading, of_sources


def units_by_brute_force(size, length, links):
    """The spans that hold a link, that none leaves and that have linked edges; and of those, the ones that are in no
    other's way: a link's unit is the widest that is the narrowest for some link."""
    closed = [
        (a, b, c, d)
        for a, b in itertools.combinations(range(size + 1), 2)
        for c, d in itertools.combinations(range(length + 1), 2)
        if all((a <= i < b) == (c <= j < d) for i, j in links)
    ]
    narrowest = {
        min(
            (own for own in closed if own[0] <= i < own[1] and own[2] <= j < own[3]),
            key=lambda own: own[1] - own[0] + own[3] - own[2],
        )
        for i, j in links
    }
    return {
        own
        for own in narrowest
        if not any(other != own and other[2] <= own[2] and own[3] <= other[3] for other in narrowest)
    }


@pytest.mark.parametrize("seed", range(4))
def test_units_are_the_smallest_pieces_that_no_link_leaves_in_the_targets_order(seed):
    rng = random.Random(seed)
    for _ in range(60):
        size, length = rng.randint(1, 6), rng.randint(1, 6)
        links = sorted({(rng.randrange(size), rng.randrange(length)) for _ in range(rng.randint(0, 5))})
        spans = Units.of(*whole([[5] * size], [[6] * length], [links]), VOCABULARY).spans[0].tolist()
        assert {(a, b, c, d) for a, b, c, d in spans if a < b and c < d} == units_by_brute_force(size, length, links)
        assert [j for *_, c, d in spans for j in range(c, d)] == list(range(length))
        assert sorted(i for a, b, *_ in spans for i in range(a, b)) == list(range(size))
        for place, (a, b, c, d) in enumerate(spans):
            assert (a < b and c < d) or b - a + d - c == 1
            assert c < d or (spans[place - 1][1] == a if a else place == 0)


def test_a_bag_holds_each_word_of_its_unit_once():
    _, _, reading, _ = random_feature("bags")
    sources, pairs = whole([[4, 5, 6, 4]], [[5, 6, 4]], [[(0, 1), (0, 2), (1, 1), (2, 2), (3, 0)]])
    ids = [[5, VOCABULARY + 4, PAD, PAD], [6, 4, VOCABULARY + 4, VOCABULARY + 5], [VOCABULARY + 6, PAD, PAD, PAD]]
    assert reading(sources, pairs).tokens[0].tolist() == reading.inventory.tokens[ids].tolist()


def test_a_word_comes_from_the_middle_of_its_links_or_from_its_neighbour():
    _, pairs = whole([[4] * 5] * 3, [[5] * 5, [5], [5] * 2], [[(0, 1), (1, 1), (2, 1), (4, 3)], [], [(3, 1)]])
    assert affiliations(pairs).tolist() == [1, 1, 4, 4, 4, 0, 3, 3]


SHAPES = [{"cell": cell} for cell in ("elman", "lstm", "gru")] + [
    {"source": "sentence"},
    {"source": "window", "cell": "lstm"},
]
SHAPES += [{"kind": "units"}, {"kind": "bags"}, {"normalised": False}]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_extending_phrase_by_phrase_equals_what_training_computes(shape):
    feature, network, reading, of_sources = random_feature(**shape)
    pairs = random_pairs(random.Random(1), 30)
    (sources, translations), closing = joined(pairs), np.ones(len(pairs), bool)
    events, log_shares = reading(sources, translations)
    if network.output:
        places = Ragged.from_lengths(source_places(sources, translations, closing), translations.words.lengths + 1)
        expected = []
        for row in map(np.atleast_1d, range(len(pairs))):
            columns = (own.take(row) for own in (source_tokens(sources, of_sources), places, events))
            expected.append(network.judge(*network(*columns))[0].sum().item())
        expected += events.sums(log_shares)
    else:
        expected = network.totals(events).numpy()
    assert score_whole(feature, sources, translations)[:, 0] == pytest.approx(expected, abs=1e-3)

    (memory, states), totals, starts = feature.start(sources), np.zeros(len(pairs)), np.zeros(len(pairs), int)
    for place in range(5):
        rows = np.array([row for row, own in enumerate(pairs) if len(own) > place])
        read, written, links = zip(*(pairs[row][place] for row in rows), strict=True)
        ends = starts[rows] + list(map(len, read))
        phrases = Phrases(rows, starts[rows], ends, Ragged.from_rows(written), as_links(links).take)
        values, states[rows], _ = feature.extend(memory, states[rows], phrases, ends == sources.lengths[rows])
        totals[rows], starts[rows] = totals[rows] + values[:, 0], ends
    assert totals == pytest.approx(expected, abs=1e-3)


def test_the_class_factored_probabilities_of_all_words_add_up_to_one():
    feature, network, reading, _ = random_feature()
    assert abs(len(network.output.classes) - reading.inventory.size**0.5) < 1
    seen = np.unique(joined(random_pairs(random.Random(0), 40))[1].words.values).tolist()
    assert len({*reading.inventory.tokens[seen]}) < len(seen), "some rare words must share a token"
    words = [
        *seen,
        *(token for token in range(SPECIALS) if token not in reading.inventory.tokens[seen] and token != PAD),
    ]
    sources, phrases = whole([[4]] * len(words), [[word] for word in words], [[]] * len(words))
    memory, states = feature.start(sources)
    assert np.exp(feature.extend(memory, states, phrases, np.zeros(len(words), bool)).values).sum() == pytest.approx(
        1, abs=1e-4
    )


def test_int8_scores_are_close_and_do_not_depend_on_the_batch():
    sources, pairs = joined(random_pairs(random.Random(2), 300))
    exact, rounded = (random_feature(precision=precision)[0] for precision in ("fp32", "int8"))
    values = score_whole(rounded, sources, pairs)
    assert values == pytest.approx(score_whole(exact, sources, pairs), rel=0.05)
    assert score_whole(rounded, sources, pairs.take(np.array([7]))) == values[7]


def test_sentences_on_one_topic_get_close_vectors():
    rng, analysis = random.Random(0), SentenceInput(VOCABULARY, 2)
    analysis.analyse(Ragged.from_rows([rng.sample(range(first, first + 10), 4) for first in (4, 20) * 50]))
    one, same_topic, other = analysis(Ragged.from_rows([[4, 5], [8, 9, 10], [20, 21]]))
    assert (one @ same_topic, one @ other) == pytest.approx((2, 0), abs=0.05)


def test_the_values_by_order_add_up_to_the_two_models_scores():
    tables, *_ = random_case(2, 4)
    ngrams, (network, *_), rng = tables.features[0].model, random_feature(), random.Random(0)
    sources, pairs = whole([[4]] * 50, [rng.choices(range(7, 12), k=6) for _ in range(50)], [[]] * 50)
    counted, learnt = np.split(score_whole(SplitByOrder(ngrams, network), sources, pairs), 2, axis=1)
    assert counted.sum(axis=1) == pytest.approx(ngrams.score_sentences(pairs.words))
    assert learnt.sum(axis=1) == pytest.approx(score_whole(network, sources, pairs)[:, 0], abs=1e-4)
    values, orders = ngrams.score_words(pairs.words)
    assert counted.sum(axis=0) == pytest.approx([values[orders == order].sum() for order in (1, 2, 3)])
    assert ((counted != 0) == (learnt != 0)).all() and counted.any(axis=0).all()


@pytest.mark.parametrize("seed", range(8))
def test_lattice_rescoring_with_every_state_equals_rescoring_every_path(seed):
    tables, weights, limit, decoder, sentence = random_case(seed, 4)
    (feature, *_), sources = random_feature(seed=seed), Ragged.from_rows([sentence[:2], sentence])
    found = decoder.search(sources, 1000, 20, Rescoring(0.7, [(feature, np.array([0.9]))], 10**6))
    narrow = decoder.search(sources, 1000, 1, Rescoring(0.7, [(feature, np.array([0.9]))], 1))
    for row, source in enumerate(sources.to_lists()):
        paths = enumerate_translations(tables, weights, source, limit)
        values = score_whole(feature, *whole([source] * len(paths), list(paths), [[]] * len(paths)))[:, 0]
        expected = dict(zip(paths, 0.7 * np.array(list(paths.values())) + 0.9 * values, strict=True))
        own = np.flatnonzero(found.sentences == row)
        assert found.totals[own] == pytest.approx(sorted(expected.values(), reverse=True)[:20], abs=1e-3)
        assert found.totals[own] == pytest.approx([expected[tuple(found.words[at])] for at in own], abs=1e-3)
        assert narrow.totals[row] == pytest.approx(expected[tuple(narrow.words[row])], abs=1e-3)


@pytest.mark.parametrize("shape", [{}, {"source": "window"}, {"kind": "bags"}], ids=str)
def test_in_the_decoder_the_winner_keeps_its_state_and_a_batch_equals_its_sentences(shape):
    tables, weights, limit, plain, sentence = random_case(3, 25)
    sources, tables = (
        [sentence, sentence[:1], sentence[4:15]],
        dataclasses.replace(tables, features=[random_feature(**shape)[0]]),
    )
    decoder = Decoder(tables, weights := np.insert(weights, -1, 0.8), SearchSettings(distortion_limit=limit))
    found = decoder.search(Ragged.from_rows(sources), 6)
    assert found.values @ weights == pytest.approx(found.totals, abs=1e-3)
    assert found.totals == pytest.approx(
        [decoder.search(Ragged.from_rows([own]), 6).totals[0] for own in sources], abs=1e-4
    )
    assert found.words[0].tolist() != plain.search(Ragged.from_rows(sources), 6).words[0].tolist()


def test_a_phrase_is_estimated_from_a_reset_state_whatever_came_before():
    feature, (sources, pairs) = random_feature()[0], joined(random_pairs(random.Random(3), 9))
    memory, states = feature.start(sources)
    before = feature.estimate(memory, pairs)
    opening = feature.extend(memory, states, pairs, np.zeros(9, bool)).values
    assert (feature.estimate(memory, pairs) == before).all() and (before < 0).all() and (before != opening).all()


def test_word_classes_find_the_words_that_stand_in_the_same_places():
    rng, groups = random.Random(0), [range(4, 12), range(12, 15), range(15, 30)]
    classes = induce_classes(Ragged.from_rows([[rng.choice(own) for own in groups] for _ in range(400)]), VOCABULARY, 4)
    found = [{*classes[list(own)]} for own in (*groups, [EOS], range(30, VOCABULARY))]
    assert [len(own) for own in found] == [1] * 5 and len(set().union(*found)) == 5


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_turn_describes_the_phrase_and_the_block_before_it(seed):
    tables, weights, _, _, sentence = random_case(seed, 9)
    decoder = Decoder(
        tables,
        np.where(np.arange(len(weights)) == sum(tables.widths[: len(tables.reordering_models)]), -1, weights),
        SearchSettings(),
    )
    found = decoder.search(Ragged.from_rows([sentence]), 50, 30)
    turns, taken = distinct_turns(found)
    assert {1, 2} <= {*turns[:, -1]} and len(turns) < len(taken.values)
    for steps, numbers in zip(found.steps, taken, strict=True):
        blocks = []
        for (entry, start, end), turn in zip(steps.tolist(), turns[numbers].tolist(), strict=True):
            words = [sentence[start]] if entry < 0 else tables.table.targets[entry].tolist()
            first, last, written = blocks[-1] if blocks else (0, 0, [BOS])
            edges = [sentence[first], sentence[last - 1]] if blocks else [BOS, BOS]
            jumped = [*(sentence[last:start] or sentence[end:first]), *[PAD] * 6][:6]
            assert turn[:14] == [
                sentence[start],
                sentence[end - 1],
                *edges,
                *jumped,
                words[0],
                words[-1],
                written[0],
                written[-1],
            ]
            assert turn[-1] == min(side_of((first, last), (start, end)), 2)
            while blocks and (blocks[-1][1] == start or blocks[-1][0] == end):
                first, last, written = blocks.pop()
                start, end, words = min(start, first), max(end, last), written + words
            blocks.append((start, end, words))

    model = SparseReordering.blank(found.words, found.words, 100)
    model.weights[:] = np.random.default_rng(0).normal(size=model.weights.shape)
    by_orientation = [taken.sums((model.score(turns) * (turns[:, -1] == side))[taken.values]) for side in range(3)]
    assert found.force(model) == pytest.approx(np.transpose(by_orientation), abs=1e-3)


def test_a_derivation_is_covered_at_least_as_well_as_by_its_own_phrases_and_a_stranger_is_not():
    tables, _, _, _, _ = random_case(0, 3)
    scores = -np.random.default_rng(0).random((tables.table.size, 4), np.float32)
    table, sentence = tables.table._replace(scores=scores), [4, 5, 6]
    for steps in derivations(table, sentence, 6):
        entries = [entry for *_, entry in steps]
        words = [word for entry in entries for word in table.targets[entry].tolist()]
        own, padded, strange = cover_with_phrases(
            table, *whole([sentence] * 3, [words, [*words, 30], [30, 31]], [[]] * 3)
        )
        assert (own >= scores[entries][:, [0, 2]].sum(axis=0) - 1e-5).all() and (own < 0).all()
        assert (padded, strange) == (pytest.approx(own + np.array([0, -10])), pytest.approx([-30, -20]))


def test_the_lexicon_links_words_to_their_translations_and_misses_those_that_are_dropped():
    sources, pairs = whole([[4, 5], [4, 6]], [[8, 7], [7, 9]], [[(0, 1), (1, 0)], [(0, 0), (1, 1)]])
    lexicon, words = (
        Lexicon.count(AlignedCorpus(sources, pairs.words, pairs.links)),
        [[7, 8, 99, 7], [7, 99, 7], [7, 8, 9, 99, 7], []],
    )
    values, links = weigh_words(lexicon, Ragged.from_rows([[4, 5, 99, 4]]), np.zeros(4, int), Ragged.from_rows(words))
    assert links.to_lists() == [
        [[0, 0], [1, 1], [2, 2], [3, 3]],
        [[0, 0], [2, 1], [3, 2]],
        [[0, 0], [1, 1], [2, 3], [3, 4]],
        [],
    ]
    assert (values / np.log(1e-3)).round().tolist() == [[0, 0], [1, 0], [0, 1], [4, 0]]
