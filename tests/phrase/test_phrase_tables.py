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
from dragoman.phrase.estimation import TableSettings, estimate_table
from dragoman.phrase.extraction import extract
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.reordering import LEFT, MONOTONE, RIGHT, SWAP
from dragoman.phrase.text_tables import lexicon_lines, phrase_lines, reordering_lines

AS_MOSES = TableSettings(smoothing="none", translations_kept=10**6, word_fallback=False)


def aligned(sources, targets, links):
    flat = np.array([link for own in links for link in own]).reshape(-1, 2)
    return AlignedCorpus(sources, targets, Ragged.from_lengths(flat, map(len, links)))


def random_corpus(seed, pairs, words=5):
    rng, rows = random.Random(seed), []
    for _ in range(pairs):
        source, target = (rng.choices(range(SPECIALS, SPECIALS + words), k=rng.randint(1, 7)) for _ in range(2))
        links = {(rng.randrange(len(source)), rng.randrange(len(target))) for _ in range(rng.randint(0, 5))}
        rows.append((source, target, sorted(links)))
    sources, targets, links = zip(*rows, strict=True)
    return aligned(Ragged.from_rows(sources), Ragged.from_rows(targets), links)


def by_pair(lines):
    return {(source, target): rest for source, target, *rest in (line.split(" ||| ") for line in lines)}


def numbers(table, pairs):
    return np.array([table[pair][0].split() for pair in pairs], float)


def test_the_tables_equal_those_of_moses(shared):
    oracle, vocabulary = shared("oracles/moses"), GrowingVocabulary()
    sides = [vocabulary.encode(map(str.split, read_lines(oracle / f"train.{side}"))) for side in ("en", "de")]
    corpus = aligned(*sides, list(map(parse_links, read_lines(oracle / "align.grow-diag-final-and.gz"))))
    lexicon, names = Lexicon.count(corpus), [""] * SPECIALS + list(vocabulary)
    for predicted, name in enumerate(["lex.e2f.gz", "lex.f2e.gz"]):
        ours, theirs = (
            {line.rpartition(" ")[0]: float(line.split()[2]) for line in lines}
            for lines in (lexicon_lines(lexicon, predicted, names), read_lines(oracle / name))
        )
        assert ours == pytest.approx(theirs, abs=1.5e-7)

    rounded = dataclasses.replace(
        lexicon, probabilities=lexicon.probabilities.astype(float).round(7)
    )  # as Moses reads it
    table = estimate_table(corpus, rounded, AS_MOSES, threads=2)
    ours, theirs = by_pair(phrase_lines(table, names)), by_pair(read_lines(oracle / "phrase-table.gz"))
    assert {pair: rest[1:] for pair, rest in ours.items()} == {pair: rest[1:] for pair, rest in theirs.items()}
    np.testing.assert_allclose(numbers(ours, theirs), numbers(theirs, theirs), rtol=2e-5)

    ours, theirs = (
        by_pair(reordering_lines(table, slice(6), names)),
        by_pair(read_lines(oracle / "reordering-table.gz")),
    )
    np.testing.assert_allclose(numbers(ours, theirs), numbers(theirs, theirs), rtol=2e-5)

    # Moses' hierarchical table has quirks, but one with its columns mixed up would agree on few pairs.
    ours = by_pair(reordering_lines(table, slice(6, 14), names))
    theirs = by_pair(read_lines(oracle / "reordering-table.hier-mslr.gz"))
    jumps = numbers(theirs, theirs)[:, :4].argmax(1)
    for side in (MONOTONE, SWAP, LEFT, RIGHT):
        assert (numbers(ours, theirs)[jumps == side, :4].argmax(1) == side).mean() > 0.8


def blocks_of(links, sources, targets):
    """Every pair of spans that has a link, and that none leaves."""
    return [
        (left, right, top, bottom)
        for left, right in combinations_with_replacement(sources, 2)
        for top, bottom in combinations_with_replacement(targets, 2)
        if any(left <= i <= right for i, _ in links)
        and all((left <= i <= right) == (top <= j <= bottom) for i, j in links)
    ]


def by_definition(links, width, height, longest):
    bounded = [*links, (-1, -1), (width, height)]
    blocks = blocks_of(bounded, range(-1, width + 1), range(-1, height + 1))

    def one_of(monotone, swapped, otherwise):
        return otherwise if monotone == swapped else MONOTONE if monotone else SWAP

    for left, right, top, bottom in blocks_of(links, range(width), range(height)):
        if right - left < longest and bottom - top < longest:
            jump_in = RIGHT if max((j, -i) for i, j in bounded if j < top)[1] > -left else LEFT
            jump_out = RIGHT if min((j, -i) for i, j in bounded if j > bottom)[1] < -right else LEFT
            before, after = (
                [own for own in blocks if own[3] == top - 1],
                [own for own in blocks if own[2] == bottom + 1],
            )
            turns = (
                one_of((left - 1, top - 1) in bounded, (right + 1, top - 1) in bounded, jump_in),
                one_of((right + 1, bottom + 1) in bounded, (left - 1, bottom + 1) in bounded, jump_out),
                one_of(any(own[1] == left - 1 for own in before), any(own[0] == right + 1 for own in before), jump_in),
                one_of(any(own[0] == right + 1 for own in after), any(own[1] == left - 1 for own in after), jump_out),
            )
            inside = sum(1 << 8 * (j - top) + i - left for i, j in links if left <= i <= right)
            yield (
                inside,
                left,
                top,
                right - left + 1,
                bottom - top + 1,
                sum(turn << 2 * at for at, turn in enumerate(turns)),
            )


@pytest.mark.parametrize("longest", [2, 8])
def test_extraction_equals_its_definition(longest):
    corpus, expected = random_corpus(longest, 150), Counter()
    for row, links in enumerate(corpus.links):
        sizes, starts = [len(side[row]) for side in corpus.sides], [side.offsets[row] for side in corpus.sides]
        for inside, left, top, *rest in by_definition(list(map(tuple, links.tolist())), *sizes, longest):
            expected[inside, starts[0] + left, starts[1] + top, *rest] += 1
    assert Counter(extract(corpus, longest, threads=1).tolist()) == expected


@pytest.mark.parametrize("smoothing", ["kneser-ney", "good-turing"])
def test_smoothing_distrusts_rare_pairs_and_adds_no_probability(smoothing):
    corpus = random_corpus(0, 3000, words=30)
    plain, smooth = (
        estimate_table(corpus, Lexicon.count(corpus), AS_MOSES.model_copy(update={"smoothing": own}), threads=2)
        for own in ("none", smoothing)
    )
    lone = plain.counts[:, 1] == 1
    assert (smooth.scores[lone, 2] < plain.scores[lone, 2]).all()
    assert np.bincount(smooth.source_nodes(np.arange(smooth.size)), np.exp(smooth.scores[:, 2])).max() <= 1 + 1e-5
    assert np.exp(smooth.reordering).sum(1) == pytest.approx(4)


def test_only_the_likeliest_translations_are_kept_and_no_linked_word_is_without_one():
    sources, targets = Ragged.from_rows([[4]] * 6 + [[5, 6]]), Ragged.from_rows([[7], [8], [8], [9], [9], [9], [10]])
    corpus = aligned(sources, targets, [[(0, 0)]] * 6 + [[(0, 0), (1, 0)]])
    table = estimate_table(corpus, Lexicon.count(corpus), TableSettings(translations_kept=2), threads=1)
    pairs = by_pair(phrase_lines(table, list(map(str, range(11)))))
    assert set(pairs) == {("4", "8"), ("4", "9"), ("5", "10"), ("6", "10"), ("5 6", "10")}
