"""The phrase decoder's further features, in their three integration modes, against brute force."""

import dataclasses
import itertools
import random

import numpy as np
import pytest
import torch
from enumeration import enumerate_derivations, enumerate_translations, orientation_of, random_case

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD, SPECIALS
from dragoman.features.adequacy import score_phrase_coverage, score_with_lexicon
from dragoman.features.events import EventEncoder, TokenMap, affiliations
from dragoman.features.inference import InferenceNetwork
from dragoman.features.network import FeatureNetwork
from dragoman.features.network_config import FeatureNetworkConfig
from dragoman.features.orientations import distinct_contexts
from dragoman.features.recurrent import RecurrentFeature, SplitByOrder, source_positions
from dragoman.features.source_inputs import SentenceInput, solve_ridge
from dragoman.features.sparse_reordering import SparseReordering
from dragoman.features.translation_units import TranslationUnits
from dragoman.features.word_classes import induce_classes
from dragoman.phrase.decoder import Decoder, SearchSettings
from dragoman.phrase.features import Phrases, score_whole_translations
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.rescoring import Rescoring

VOCABULARY = 40
SPELLINGS = [""] * SPECIALS + [f"w{word % 2}" for word in range(SPECIALS, VOCABULARY)]


def as_links(rows):
    links = np.array([link for row in rows for link in row], np.int32).reshape(-1, 2)
    return Ragged.from_lengths(links, map(len, rows))


def as_whole_phrases(sources, targets, links):
    """Return the sources, and each target as a single phrase."""
    sources = Ragged.from_rows(sources)
    return sources, Phrases.whole(sources, np.arange(len(sources)), Ragged.from_rows(targets), as_links(links))


def random_pairs(rng, count):
    """Return each pair as a list of minimum translation units, which are a source, a target and their links."""
    words = range(SPECIALS, VOCABULARY)
    odds = 1 / np.arange(1, VOCABULARY - SPECIALS + 1) ** 1.5
    sizes = [[rng.choices([1, 1, 1, 2, 3], k=2) for _ in range(rng.randint(1, 5))] for _ in range(count)]
    pairs = []
    for unit_sizes in sizes:
        units = []
        for source_size, target_size in unit_sizes:
            source = rng.choices(words, odds, k=source_size)
            target = rng.choices(words, odds, k=target_size)
            units.append((source, target, list(itertools.product(range(source_size), range(target_size)))))
        pairs.append(units)
    return pairs


def joined(pairs):
    """Return the result of `random_pairs` as whole translations."""
    sentences = []
    for units in pairs:
        source = []
        target = []
        links = []
        for unit_source, unit_target, unit_links in units:
            links += [(i + len(source), j + len(target)) for i, j in unit_links]
            source += unit_source
            target += unit_target
        sentences.append((source, target, links))
    return as_whole_phrases(*zip(*sentences, strict=True))


def random_feature(kind="words", seed=0, precision="fp32", cell="gru", **options):
    """Return a recurrent feature with random weights, and then its network, its encoder and its source map."""
    sources, pairs = joined(random_pairs(random.Random(seed), 40))
    encoder = EventEncoder.learn(kind, sources, pairs, SPELLINGS)
    source_map = TokenMap.learn(sources.values, SPELLINGS)
    config = FeatureNetworkConfig(
        tokens=encoder.token_map.size, width=10, cell=cell, source_tokens=source_map.size, **options
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = FeatureNetwork(config, torch.rand(config.tokens) * 9).requires_grad_(False)
        for weight in network.parameters():
            weight.normal_(0, 0.4)
        if config.source == "sentence":
            network.source.projection.normal_(0, 0.4)
    weights = {name: weight.numpy() for name, weight in network.eval().state_dict().items()}
    return (
        RecurrentFeature(InferenceNetwork(config, weights, precision), encoder, source_map),
        network,
        encoder,
        source_map,
    )


def units_by_brute_force(source_length, target_length, links):
    """Return the aligned units as spans (a, b, c, d) of source[a:b] and target[c:d].

    Each link has a narrowest span that is consistent with the alignment. The units are those that no other contains.
    """
    consistent = [
        (a, b, c, d)
        for a, b in itertools.combinations(range(source_length + 1), 2)
        for c, d in itertools.combinations(range(target_length + 1), 2)
        if all((a <= i < b) == (c <= j < d) for i, j in links)
    ]
    narrowest = set()
    for i, j in links:
        around_link = [(a, b, c, d) for a, b, c, d in consistent if a <= i < b and c <= j < d]
        narrowest.add(min(around_link, key=lambda span: span[1] - span[0] + span[3] - span[2]))
    return {
        span
        for span in narrowest
        if not any(other != span and other[2] <= span[2] and span[3] <= other[3] for other in narrowest)
    }


@pytest.mark.parametrize("seed", range(4))
def test_units_are_the_smallest_pieces_that_no_link_leaves_in_the_targets_order(seed):
    rng = random.Random(seed)
    for _ in range(60):
        source_length = rng.randint(1, 6)
        target_length = rng.randint(1, 6)
        links = sorted({(rng.randrange(source_length), rng.randrange(target_length)) for _ in range(rng.randint(0, 5))})
        sources, pairs = as_whole_phrases([[5] * source_length], [[6] * target_length], [links])
        spans = TranslationUnits.extract(sources, pairs, VOCABULARY).spans[0].tolist()
        aligned = {(a, b, c, d) for a, b, c, d in spans if a < b and c < d}
        assert aligned == units_by_brute_force(source_length, target_length, links)
        assert [j for *_, c, d in spans for j in range(c, d)] == list(range(target_length))
        assert sorted(i for a, b, *_ in spans for i in range(a, b)) == list(range(source_length))
        for index, (a, b, c, d) in enumerate(spans):
            assert (a < b and c < d) or b - a + d - c == 1
            assert c < d or (spans[index - 1][1] == a if a else index == 0)


def test_a_bag_holds_each_word_of_its_unit_once():
    _, _, encoder, _ = random_feature("bags")
    sources, pairs = as_whole_phrases([[4, 5, 6, 4]], [[5, 6, 4]], [[(0, 1), (0, 2), (1, 1), (2, 2), (3, 0)]])
    ids = [[5, VOCABULARY + 4, PAD, PAD], [6, 4, VOCABULARY + 4, VOCABULARY + 5], [VOCABULARY + 6, PAD, PAD, PAD]]
    assert encoder.encode(sources, pairs).tokens[0].tolist() == encoder.token_map.tokens[ids].tolist()


def test_a_word_comes_from_the_middle_of_its_links_or_from_its_neighbour():
    _, pairs = as_whole_phrases(
        [[4] * 5] * 3, [[5] * 5, [5], [5] * 2], [[(0, 1), (1, 1), (2, 1), (4, 3)], [], [(3, 1)]]
    )
    assert affiliations(pairs).tolist() == [1, 1, 4, 4, 4, 0, 3, 3]


VARIANTS = [
    {"cell": "elman"},
    {"cell": "lstm"},
    {"cell": "gru"},
    {"source": "sentence"},
    {"source": "window", "cell": "lstm"},
    {"kind": "units"},
    {"kind": "bags"},
    {"normalised": False},
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_extending_phrase_by_phrase_equals_what_training_computes(variant):
    feature, network, encoder, source_map = random_feature(**variant)
    pairs = random_pairs(random.Random(1), 30)
    sources, translations = joined(pairs)
    events, log_shares = encoder.encode(sources, translations)
    if network.output:
        positions = source_positions(sources, translations, np.ones(len(pairs), bool))
        examples = (source_map.encode(sources), Ragged.from_lengths(positions, translations.words.lengths + 1), events)
        expected = []
        for row in range(len(pairs)):
            states, labels = network(*(column.take(np.array([row])) for column in examples))
            expected.append(network.score_labels(states, labels)[0].sum().item())
        expected += events.sums(log_shares)
    else:
        expected = network.sum_logits(events).numpy()
    assert score_whole_translations(feature, sources, translations)[:, 0] == pytest.approx(expected, abs=1e-3)

    memory, states = feature.start(sources)
    totals = np.zeros(len(pairs))
    starts = np.zeros(len(pairs), int)
    for step in range(5):
        rows = np.array([row for row, units in enumerate(pairs) if len(units) > step])
        unit_sources, unit_targets, links = zip(*(pairs[row][step] for row in rows), strict=True)
        ends = starts[rows] + list(map(len, unit_sources))
        phrases = Phrases(rows, starts[rows], ends, Ragged.from_rows(unit_targets), as_links(links).take)
        values, states[rows], _ = feature.extend(memory, states[rows], phrases, ends == sources.lengths[rows])
        totals[rows] += values[:, 0]
        starts[rows] = ends
    assert totals == pytest.approx(expected, abs=1e-3)


def test_the_class_factored_probabilities_of_all_words_add_up_to_one():
    feature, network, encoder, _ = random_feature()
    assert abs(len(network.output.classes) - encoder.token_map.size**0.5) < 1
    _, training_pairs = joined(random_pairs(random.Random(0), 40))
    seen_words = np.unique(training_pairs.words.values).tolist()
    seen_tokens = set(encoder.token_map.tokens[seen_words])
    assert len(seen_tokens) < len(seen_words), "some rare words must share a token"
    words = seen_words + [token for token in range(SPECIALS) if token not in seen_tokens and token != PAD]
    sources, phrases = as_whole_phrases([[4]] * len(words), [[word] for word in words], [[]] * len(words))
    memory, states = feature.start(sources)
    log_probabilities = feature.extend(memory, states, phrases, np.zeros(len(words), bool)).values
    assert np.exp(log_probabilities).sum() == pytest.approx(1, abs=1e-4)


def test_int8_scores_are_close_and_do_not_depend_on_the_batch():
    sources, pairs = joined(random_pairs(random.Random(2), 300))
    exact, *_ = random_feature(precision="fp32")
    quantized, *_ = random_feature(precision="int8")
    values = score_whole_translations(quantized, sources, pairs)
    assert values == pytest.approx(score_whole_translations(exact, sources, pairs), rel=0.05)
    assert score_whole_translations(quantized, sources, pairs.take(np.array([7]))) == values[7]


def test_sentences_on_one_topic_get_close_vectors():
    rng = random.Random(0)
    lsa = SentenceInput(VOCABULARY, 2)
    lsa.fit_lsa(Ragged.from_rows([rng.sample(range(first, first + 10), 4) for first in (4, 20) * 50]))
    vector, same_topic, other_topic = lsa(Ragged.from_rows([[4, 5], [8, 9, 10], [20, 21]]))
    assert (vector @ same_topic, vector @ other_topic) == pytest.approx((2, 0), abs=0.05)


def test_the_values_by_order_add_up_to_the_two_models_scores():
    tables, *_ = random_case(2, 4)
    ngrams = tables.features[0].model
    rnn, *_ = random_feature()
    rng = random.Random(0)
    sources, pairs = as_whole_phrases([[4]] * 50, [rng.choices(range(7, 12), k=6) for _ in range(50)], [[]] * 50)
    ngram_values, rnn_values = np.split(score_whole_translations(SplitByOrder(ngrams, rnn), sources, pairs), 2, axis=1)
    assert ngram_values.sum(axis=1) == pytest.approx(ngrams.score_sentences(pairs.words))
    assert rnn_values.sum(axis=1) == pytest.approx(score_whole_translations(rnn, sources, pairs)[:, 0], abs=1e-4)
    values, orders = ngrams.score_words(pairs.words)
    assert ngram_values.sum(axis=0) == pytest.approx([values[orders == order].sum() for order in (1, 2, 3)])
    assert ((ngram_values != 0) == (rnn_values != 0)).all()
    assert ngram_values.any(axis=0).all()


@pytest.mark.parametrize("seed", range(8))
def test_lattice_rescoring_with_every_state_equals_rescoring_every_path(seed):
    tables, weights, limit, decoder, sentence = random_case(seed, 4)
    feature, *_ = random_feature(seed=seed)
    sources = Ragged.from_rows([sentence[:2], sentence])
    decoded = decoder.search(sources, 1000, 20, Rescoring(0.7, [(feature, np.array([0.9]))], 10**6))
    narrow = decoder.search(sources, 1000, 1, Rescoring(0.7, [(feature, np.array([0.9]))], 1))
    for row, source in enumerate(sources.to_lists()):
        paths = enumerate_translations(tables, weights, source, limit)
        values = score_whole_translations(
            feature, *as_whole_phrases([source] * len(paths), list(paths), [[]] * len(paths))
        )[:, 0]
        expected = dict(zip(paths, 0.7 * np.array(list(paths.values())) + 0.9 * values, strict=True))
        nbest = np.flatnonzero(decoded.sentences == row)
        assert decoded.totals[nbest] == pytest.approx(sorted(expected.values(), reverse=True)[:20], abs=1e-3)
        assert decoded.totals[nbest] == pytest.approx(
            [expected[tuple(decoded.words[index])] for index in nbest], abs=1e-3
        )
        assert narrow.totals[row] == pytest.approx(expected[tuple(narrow.words[row])], abs=1e-3)


@pytest.mark.parametrize("variant", [{}, {"source": "window"}, {"kind": "bags"}], ids=str)
def test_in_the_decoder_the_winner_keeps_its_state_and_a_batch_equals_its_sentences(variant):
    tables, weights, limit, plain, sentence = random_case(3, 25)
    sources = [sentence, sentence[:1], sentence[4:15]]
    feature, *_ = random_feature(**variant)
    tables = dataclasses.replace(tables, features=[feature])
    weights = np.insert(weights, -1, 0.8)
    decoder = Decoder(tables, weights, SearchSettings(distortion_limit=limit))
    decoded = decoder.search(Ragged.from_rows(sources), 6)
    assert decoded.values @ weights == pytest.approx(decoded.totals, abs=1e-3)
    one_by_one = [decoder.search(Ragged.from_rows([source]), 6).totals[0] for source in sources]
    assert decoded.totals == pytest.approx(one_by_one, abs=1e-4)
    assert decoded.words[0].tolist() != plain.search(Ragged.from_rows(sources), 6).words[0].tolist()


def test_a_phrase_is_estimated_from_a_reset_state_whatever_came_before():
    feature, *_ = random_feature()
    sources, pairs = joined(random_pairs(random.Random(3), 9))
    memory, states = feature.start(sources)
    estimates = feature.estimate(memory, pairs)
    at_sentence_start = feature.extend(memory, states, pairs, np.zeros(9, bool)).values
    assert (feature.estimate(memory, pairs) == estimates).all()
    assert (estimates < 0).all()
    assert (estimates != at_sentence_start).all()


def test_word_classes_find_the_words_that_stand_in_the_same_places():
    rng = random.Random(0)
    groups = [range(4, 12), range(12, 15), range(15, 30)]
    texts = Ragged.from_rows([[rng.choice(group) for group in groups] for _ in range(400)])
    classes = induce_classes(texts, VOCABULARY, 4)
    classes_by_group = [set(classes[list(group)]) for group in (*groups, [EOS], range(30, VOCABULARY))]
    assert [len(group_classes) for group_classes in classes_by_group] == [1] * 5
    assert len(set().union(*classes_by_group)) == 5


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_reordering_context_describes_the_phrase_and_the_block_before_it(seed):
    tables, weights, _, _, sentence = random_case(seed, 9)
    distortion = sum(tables.widths[: len(tables.reordering_models)])
    favouring_jumps = np.where(np.arange(len(weights)) == distortion, -1, weights)
    decoded = Decoder(tables, favouring_jumps, SearchSettings()).search(Ragged.from_rows([sentence]), 50, 30)
    contexts, context_ids = distinct_contexts(decoded)
    orientations = contexts[:, -1]
    assert {1, 2} <= set(orientations)
    assert len(contexts) < len(context_ids.values)
    for steps, ids in zip(decoded.steps, context_ids, strict=True):
        blocks = []
        for (entry, start, end), context in zip(steps.tolist(), contexts[ids].tolist(), strict=True):
            words = [sentence[start]] if entry < 0 else tables.table.targets[entry].tolist()
            block_start, block_end, block_words = blocks[-1] if blocks else (0, 0, [BOS])
            block_edges = [sentence[block_start], sentence[block_end - 1]] if blocks else [BOS, BOS]
            jumped = sentence[block_end:start] or sentence[end:block_start]
            assert context[:4] == [sentence[start], sentence[end - 1], *block_edges]
            assert context[4:10] == [*jumped, *[PAD] * 6][:6]
            assert context[10:14] == [words[0], words[-1], block_words[0], block_words[-1]]
            assert context[-1] == min(orientation_of((block_start, block_end), (start, end)), 2)
            while blocks and (blocks[-1][1] == start or blocks[-1][0] == end):
                block_start, block_end, block_words = blocks.pop()
                start = min(start, block_start)
                end = max(end, block_end)
                words = block_words + words
            blocks.append((start, end, words))

    model = SparseReordering.untrained(decoded.words, decoded.words, 100)
    model.weights[:] = np.random.default_rng(0).normal(size=model.weights.shape)
    scores = model.score(contexts)
    by_orientation = [
        context_ids.sums((scores * (orientations == orientation))[context_ids.values]) for orientation in range(3)
    ]
    assert decoded.force(model) == pytest.approx(np.transpose(by_orientation), abs=1e-3)


def test_a_derivation_is_covered_at_least_as_well_as_by_its_own_phrases_and_a_stranger_is_not():
    tables, *_ = random_case(0, 3)
    scores = -np.random.default_rng(0).random((tables.table.size, 4), np.float32)
    table = tables.table._replace(scores=scores)
    sentence = [4, 5, 6]
    for steps in enumerate_derivations(table, sentence, 6):
        entries = [entry for *_, entry in steps]
        words = [word for entry in entries for word in table.targets[entry].tolist()]
        sources, translations = as_whole_phrases([sentence] * 3, [words, [*words, 30], [30, 31]], [[]] * 3)
        derived, with_extra_word, unrelated = score_phrase_coverage(table, sources, translations)
        assert (derived >= scores[entries][:, [0, 2]].sum(axis=0) - 1e-5).all()
        assert (derived < 0).all()
        assert with_extra_word == pytest.approx(derived + np.array([0, -10]))
        assert unrelated == pytest.approx([-30, -20])


def test_the_lexicon_links_words_to_their_translations_and_misses_those_that_are_dropped():
    sources, pairs = as_whole_phrases([[4, 5], [4, 6]], [[8, 7], [7, 9]], [[(0, 1), (1, 0)], [(0, 0), (1, 1)]])
    lexicon = Lexicon.count(AlignedCorpus(sources, pairs.words, pairs.links))
    translations = Ragged.from_rows([[7, 8, 99, 7], [7, 99, 7], [7, 8, 9, 99, 7], []])
    values, links = score_with_lexicon(lexicon, Ragged.from_rows([[4, 5, 99, 4]]), np.zeros(4, int), translations)
    assert links.to_lists() == [
        [[0, 0], [1, 1], [2, 2], [3, 3]],
        [[0, 0], [2, 1], [3, 2]],
        [[0, 0], [1, 1], [2, 3], [3, 4]],
        [],
    ]
    assert (values / np.log(1e-3)).round().tolist() == [[0, 0], [1, 0], [0, 1], [4, 0]]


def test_the_linear_map_is_ridge_regression_and_brings_synonyms_together():
    inputs = torch.randn(40, 12, generator=torch.Generator().manual_seed(0))
    outputs = inputs[:, :3].sin()
    expected = torch.linalg.solve(inputs.T @ inputs + 2 * torch.eye(12), inputs.T @ outputs)
    torch.testing.assert_close(solve_ridge(inputs.to_sparse(), outputs, 2), expected, atol=1e-4, rtol=0)

    words = np.arange(60) % 6  # each two source words have one translation
    source = SentenceInput(10, 3)
    source.fit_linear_map(Ragged.from_rows(4 + words[:, None]), Ragged.from_rows(4 + words[:, None] // 2))
    vectors = source(Ragged.from_rows([[4], [5], [6]]))
    torch.testing.assert_close(vectors @ vectors[0] / 3, torch.tensor([1.0, 1, 0]), atol=1e-3, rtol=0)
