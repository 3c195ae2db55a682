"""The cleaning that understands pairs: untranslated ones, other languages, slipped lines and long paragraphs."""

import logging
from array import array
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.corpus import Corpus, Pair, side_of
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.spool import Spool, concatenated
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary
from dragoman.data.cleaning.basic import is_too_long
from dragoman.data.cleaning.copies import are_untranslated, copy_rates, find_copies
from dragoman.data.cleaning.languages import find_foreign, has_swapped_sides
from dragoman.data.cleaning.parallelism import UNPAIRED, find_translations
from dragoman.data.sentence_pairs import encode_texts, pair_sentences, sentences_of
from dragoman.formats.languages import Direction

logger = logging.getLogger(__name__)

_REASONS = ("", "untranslated", "another language", "not a translation")
_KEPT, _UNTRANSLATED, _FOREIGN, _UNRELATED = range(len(_REASONS))
_MIN_PAIRS = 100  # fewer do not show what is usual
_MIN_PAIRS_FOR_LEXICON = 500
_PARAGRAPH_SENTENCES = 3
_PARAGRAPHS_PER_BLOCK = 5000
_NEUTRAL_COPY_RATE = 0.5
_STRETCHES_NAMED = 5


def require_right_sides(corpora: Sequence[Corpus], direction: Direction) -> None:
    """Refuse a corpus whose sides are the wrong way round, as far as the languages can be told."""
    for corpus in corpora:
        if has_swapped_sides(corpus.pairs, direction):
            raise DragomanError(
                f"The sides of {corpus.name} are swapped: its sources are in {direction.target}, and its targets in "
                f"{direction.source}. Exchange its files or columns, or --from and --to. "
                "If they are right, add --set filter_pairs=false."
            )


def split_paragraphs(corpora: Sequence[Corpus], direction: Direction, max_words: int, paragraph_words: int) -> None:
    """Replace each pair of paragraphs of over `paragraph_words` by the pairs of its sentences, with its line number."""
    for corpus in corpora:
        rows = [
            row
            for row, pair in enumerate(corpus.pairs)
            if is_too_long(pair, paragraph_words) and _is_divisible(pair, direction, max_words)
        ]
        if not rows:
            continue
        sentence_pairs = Spool[list[Pair]]()
        for start in range(0, len(rows), _PARAGRAPHS_PER_BLOCK):
            paragraphs = map(corpus.pairs.__getitem__, rows[start : start + _PARAGRAPHS_PER_BLOCK])
            for pairs in pair_sentences((([source], [target]) for source, target in paragraphs), direction):
                sentence_pairs.append(pairs)
        places = {row: place for place, row in enumerate(rows)}
        lines, pairs_before = _empty(corpus)
        for row, (line, pair) in enumerate(zip(lines, pairs_before, strict=True)):
            for source, target in (sentence_pairs[places[row]] if row in places else None) or [pair]:
                corpus.add(source, target, line)
        added = len(corpus.pairs) - len(pairs_before) + len(rows)
        logger.info(f"{corpus.name}: split {len(rows):,} pairs of long paragraphs into {added:,} pairs of sentences.")


def filter_pairs(corpora: Sequence[Corpus], direction: Direction) -> None:
    """Take the pairs that are no translations out of the corpora, and realign the stretches that have slipped."""
    pairs = concatenated([corpus.pairs for corpus in corpora])
    if len(pairs) < _MIN_PAIRS:
        return
    verdicts, partners = _judge_pairs(pairs, direction)
    edges = np.cumsum([0, *(len(corpus.pairs) for corpus in corpora)]).tolist()
    for corpus, (start, end) in zip(corpora, pairwise(edges), strict=True):
        offsets = partners[start:end] - np.arange(start, end)
        if not verdicts[start:end].any() and not offsets.any():
            continue
        _report_slips(corpus, offsets, verdicts[start:end] == _KEPT)
        for row, (line, (source, target)) in enumerate(zip(*_empty(corpus), strict=True), start):
            if verdicts[row]:
                corpus.skip(_REASONS[verdicts[row]], line, (source, target))
            else:
                corpus.add(source, target if partners[row] == row else pairs[partners[row]][1], line)


def _judge_pairs(pairs: Sequence[Pair], direction: Direction) -> tuple[Array, Array]:
    """Return each pair's index in `_REASONS`, and the row of the target that belongs to its source."""
    vocabulary = GrowingVocabulary()
    sources, targets = (encode_texts(side_of(pairs, side), vocabulary) for side in (0, 1))
    size = SPECIALS + len(vocabulary)
    is_word = np.array([False] * SPECIALS + [stem[0].isalpha() for stem in vocabulary])
    verdicts = np.zeros(len(pairs), np.int8)
    partners = np.arange(len(pairs))

    is_copy = find_copies(pairs, sources.bags, targets.bags)
    rates = copy_rates(sources.bags, targets.bags, np.flatnonzero(~is_copy), size)
    copies = np.flatnonzero(is_copy)
    verdicts[copies[are_untranslated(sources.bags.take(copies), rates, is_word)]] = _UNTRANSLATED

    for side, (texts, language) in enumerate([(sources, direction.source), (targets, direction.target)]):
        rows = np.flatnonzero(~is_copy & (verdicts == _KEPT))
        is_neutral = ~is_word | (rates[side] > _NEUTRAL_COPY_RATE)
        verdicts[rows[find_foreign(side_of(pairs, side), texts.bags, rows, language, is_neutral)]] = _FOREIGN

    rows = np.flatnonzero(~is_copy & (verdicts == _KEPT))
    if len(rows) >= _MIN_PAIRS_FOR_LEXICON:
        translations = find_translations(sources, targets, rows, size)
        if translations is None:
            logger.warning(
                "The targets fit their sources no better than other lines do. "
                "If these should be translations, align them with `dragoman pairs`."
            )
        else:
            is_paired = translations != UNPAIRED
            has_both_sides = (np.diff(sources.characters)[rows] > 0) & (np.diff(targets.characters)[rows] > 0)
            verdicts[rows[~is_paired & has_both_sides]] = _UNRELATED
            partners[rows[is_paired]] = translations[is_paired]
    return verdicts, partners


def _is_divisible(pair: Pair, direction: Direction, max_words: int) -> bool:
    sentences = min(map(len, map(sentences_of, pair, (direction.source, direction.target))))
    return sentences >= (2 if is_too_long(pair, max_words) else _PARAGRAPH_SENTENCES)


def _empty(corpus: Corpus) -> tuple[Sequence[int], Sequence[Pair]]:
    """Take all the pairs out of a corpus, and return their lines and them."""
    contents = corpus.lines, corpus.pairs
    corpus.lines = array("i")
    corpus.pairs = Spool()
    corpus.annotations = Spool()
    return contents


def _report_slips(corpus: Corpus, offsets: Array, is_kept: Array) -> None:
    rows = np.flatnonzero(is_kept)
    stretches = np.split(rows, np.flatnonzero(np.diff(offsets[rows] != 0)) + 1)
    slipped = [stretch for stretch in stretches if len(stretch) and offsets[stretch[0]]]
    if slipped:
        named = [f"{corpus.lines[stretch[0]]} to {corpus.lines[stretch[-1]]}" for stretch in slipped[:_STRETCHES_NAMED]]
        others = f" and {len(slipped) - len(named):,} more stretches" if len(slipped) > len(named) else ""
        logger.warning(
            f"{corpus.name}: realigned {sum(map(len, slipped)):,} pairs whose targets had slipped, "
            f"in {corpus.unit}s {', '.join(named)}{others}."
        )
