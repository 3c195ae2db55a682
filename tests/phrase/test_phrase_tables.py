"""Phrase, lexical and reordering tables: against those of Moses, and against their definitions."""

import dataclasses
import random
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
import pytest
from toy import parse_links

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary
from dragoman.formats.lines import read_lines
from dragoman.phrase import sampling
from dragoman.phrase.estimation import TableSettings, estimate_table
from dragoman.phrase.extraction import extract_phrase_pairs
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.moses_tables import format_lexicon, format_phrase_table, format_reordering_table
from dragoman.phrase.reordering import LEFT, MONOTONE, RIGHT, SWAP

AS_MOSES = TableSettings(smoothing="none", translations_kept=10**6, word_fallback=False)


def aligned_corpus(sources, targets, alignments):
    flat = np.array([link for links in alignments for link in links]).reshape(-1, 2)
    return AlignedCorpus(sources, targets, Ragged.from_lengths(flat, map(len, alignments)))


def random_corpus(seed, pairs, words=5):
    rng = random.Random(seed)
    vocabulary = range(SPECIALS, SPECIALS + words)
    rows = []
    for _ in range(pairs):
        source = rng.choices(vocabulary, k=rng.randint(1, 7))
        target = rng.choices(vocabulary, k=rng.randint(1, 7))
        links = {(rng.randrange(len(source)), rng.randrange(len(target))) for _ in range(rng.randint(0, 5))}
        rows.append((source, target, sorted(links)))
    sources, targets, alignments = zip(*rows, strict=True)
    return aligned_corpus(Ragged.from_rows(sources), Ragged.from_rows(targets), alignments)


def parse_table(lines):
    """Return the other fields of a Moses table by phrase pair."""
    return {(source, target): rest for source, target, *rest in (line.split(" ||| ") for line in lines)}


def parse_lexicon(lines):
    return {line.rpartition(" ")[0]: float(line.split()[2]) for line in lines}


def scores_of(table, pairs):
    return np.array([table[pair][0].split() for pair in pairs], float)


def test_the_tables_equal_those_of_moses(shared):
    oracle = shared("oracles/moses")
    vocabulary = GrowingVocabulary()
    sides = [vocabulary.encode(map(str.split, read_lines(oracle / f"train.{side}"))) for side in ("en", "de")]
    corpus = aligned_corpus(*sides, list(map(parse_links, read_lines(oracle / "align.grow-diag-final-and.gz"))))
    tokens = [""] * SPECIALS + list(vocabulary)
    lexicon = Lexicon.count(corpus)
    for predicted_side, name in enumerate(["lex.e2f.gz", "lex.f2e.gz"]):
        actual = parse_lexicon(format_lexicon(lexicon, predicted_side, tokens))
        assert actual == pytest.approx(parse_lexicon(read_lines(oracle / name)), abs=1.5e-7)

    # Moses reads its lexicon back from text, with seven decimals.
    rounded = dataclasses.replace(lexicon, probabilities=lexicon.probabilities.astype(float).round(7))
    table = estimate_table(corpus, rounded, AS_MOSES, threads=2)
    actual = parse_table(format_phrase_table(table, tokens))
    moses = parse_table(read_lines(oracle / "phrase-table.gz"))
    assert {pair: rest[1:] for pair, rest in actual.items()} == {pair: rest[1:] for pair, rest in moses.items()}
    np.testing.assert_allclose(scores_of(actual, moses), scores_of(moses, moses), rtol=2e-5)

    actual = parse_table(format_reordering_table(table, slice(6), tokens))
    moses = parse_table(read_lines(oracle / "reordering-table.gz"))
    np.testing.assert_allclose(scores_of(actual, moses), scores_of(moses, moses), rtol=2e-5)

    # Moses' hierarchical table has quirks, but one with its columns mixed up would agree on few pairs.
    actual = parse_table(format_reordering_table(table, slice(6, 14), tokens))
    moses = parse_table(read_lines(oracle / "reordering-table.hier-mslr.gz"))
    likeliest = scores_of(actual, moses)[:, :4].argmax(1)
    likeliest_in_moses = scores_of(moses, moses)[:, :4].argmax(1)
    for orientation in (MONOTONE, SWAP, LEFT, RIGHT):
        assert (likeliest[likeliest_in_moses == orientation] == orientation).mean() > 0.8


def consistent_blocks(links, source_positions, target_positions):
    """Return every pair of spans that has a link, and that none leaves."""
    return [
        (left, right, top, bottom)
        for left, right in combinations_with_replacement(source_positions, 2)
        for top, bottom in combinations_with_replacement(target_positions, 2)
        if any(left <= i <= right for i, _ in links)
        and all((left <= i <= right) == (top <= j <= bottom) for i, j in links)
    ]


def extract_by_definition(links, source_length, target_length, max_length):
    """Yield the fields of an OCCURRENCE for each phrase pair of one sentence pair."""
    with_ends = [*links, (-1, -1), (source_length, target_length)]
    blocks = consistent_blocks(with_ends, range(-1, source_length + 1), range(-1, target_length + 1))

    def classify(is_monotone, is_swap, discontinuous):
        if is_monotone == is_swap:
            return discontinuous
        return MONOTONE if is_monotone else SWAP

    for left, right, top, bottom in consistent_blocks(links, range(source_length), range(target_length)):
        if right - left >= max_length or bottom - top >= max_length:
            continue
        jump_in = RIGHT if max((j, -i) for i, j in with_ends if j < top)[1] > -left else LEFT
        jump_out = RIGHT if min((j, -i) for i, j in with_ends if j > bottom)[1] < -right else LEFT
        above = [block for block in blocks if block[3] == top - 1]
        below = [block for block in blocks if block[2] == bottom + 1]
        above_left = any(block[1] == left - 1 for block in above)
        above_right = any(block[0] == right + 1 for block in above)
        below_left = any(block[1] == left - 1 for block in below)
        below_right = any(block[0] == right + 1 for block in below)
        orientations = (
            classify((left - 1, top - 1) in with_ends, (right + 1, top - 1) in with_ends, jump_in),
            classify((right + 1, bottom + 1) in with_ends, (left - 1, bottom + 1) in with_ends, jump_out),
            classify(above_left, above_right, jump_in),
            classify(below_right, below_left, jump_out),
        )
        code = sum(orientation << 2 * neighbour for neighbour, orientation in enumerate(orientations))
        link_bits = sum(1 << 8 * (j - top) + i - left for i, j in links if left <= i <= right)
        yield link_bits, left, top, right - left + 1, bottom - top + 1, code


@pytest.mark.parametrize("max_length", [2, 8])
def test_extraction_equals_its_definition(max_length):
    corpus = random_corpus(seed=max_length, pairs=150)
    expected = Counter()
    for row, links in enumerate(corpus.links):
        lengths = [len(side[row]) for side in corpus.sides]
        source_start, target_start = (side.offsets[row] for side in corpus.sides)
        for link_bits, left, top, *rest in extract_by_definition(
            list(map(tuple, links.tolist())), *lengths, max_length
        ):
            expected[link_bits, source_start + left, target_start + top, *rest] += 1
    assert Counter(extract_phrase_pairs(corpus, max_length, threads=1).tolist()) == expected


@pytest.mark.parametrize("smoothing", ["kneser-ney", "good-turing"])
def test_smoothing_discounts_rare_pairs_and_adds_no_probability(smoothing):
    corpus = random_corpus(0, 3000, words=30)
    lexicon = Lexicon.count(corpus)
    unsmoothed = estimate_table(corpus, lexicon, AS_MOSES, threads=2)
    smoothed = estimate_table(corpus, lexicon, AS_MOSES.model_copy(update={"smoothing": smoothing}), threads=2)
    is_singleton = unsmoothed.counts[:, 1] == 1
    assert (smoothed.scores[is_singleton, 2] < unsmoothed.scores[is_singleton, 2]).all()
    mass_by_source = np.bincount(smoothed.source_nodes(np.arange(smoothed.size)), np.exp(smoothed.scores[:, 2]))
    assert mass_by_source.max() <= 1 + 1e-5
    assert np.exp(smoothed.reordering).sum(1) == pytest.approx(4)


def test_only_the_likeliest_translations_are_kept_and_no_linked_word_is_without_one():
    sources = Ragged.from_rows([[4]] * 6 + [[5, 6]])
    targets = Ragged.from_rows([[7], [8], [8], [9], [9], [9], [10]])
    corpus = aligned_corpus(sources, targets, [[(0, 0)]] * 6 + [[(0, 0), (1, 0)]])
    table = estimate_table(corpus, Lexicon.count(corpus), TableSettings(translations_kept=2), threads=1)
    pairs = parse_table(format_phrase_table(table, list(map(str, range(11)))))
    assert set(pairs) == {("4", "8"), ("4", "9"), ("5", "10"), ("6", "10"), ("5 6", "10")}


def test_a_sampled_table_is_bounded_keeps_every_word_and_estimates_the_whole_one(monkeypatch):
    rng = np.random.default_rng(0)
    words = SPECIALS + rng.zipf(1.5, (3000, 6)).clip(max=300)
    translations = SPECIALS + words // 2  # two sources share each target
    diagonal = [[(place, place) for place in range(6)]] * len(words)
    corpus = aligned_corpus(Ragged.from_rows(words), Ragged.from_rows(translations), diagonal)
    tokens = [str(token) for token in range(400)]

    def estimate():
        return parse_table(format_phrase_table(estimate_table(corpus, Lexicon.count(corpus), AS_MOSES, 1), tokens))

    whole = estimate()
    monkeypatch.setattr(sampling, "MAX_SPANS", 16_000)
    chosen = sampling.sample_spans(corpus.sources, 7).length_bits
    assert 13_000 < len(extract_phrase_pairs(corpus, 7, 1, chosen)) < 16_500
    sampled = estimate()
    single_words = [pair for pair in whole if " " not in pair[0]]
    assert set(single_words) <= sampled.keys() < whole.keys()
    np.testing.assert_allclose(scores_of(sampled, single_words), scores_of(whole, single_words), atol=0.06)
