"""The translations that aligned pairs give the phrases of a new sentence, and which are sure enough to enforce."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dragoman.memory.alignment import AlignedPair
from dragoman.memory.examples import Example
from dragoman.memory.index import WORD, hash_words
from dragoman.text.characters import has_letters
from dragoman.text.pipeline import Hint
from dragoman.text.truecasing import capitalizes_nouns, to_lower

_MAX_PHRASE_WORDS = 6
_MAX_TARGET_WORDS = 8
_MAX_TERM_WORDS = 2
_RECENCY = 0.6  # the vote of a pair, against that of the one learnt after it


class _Sample(NamedTuple):
    """How one learnt pair translates a phrase."""

    target: str
    is_imported: bool
    is_correction: bool
    """Whether this is all that the engine did not foresee in the pair, and its case owes nothing to its place."""


def extract_hints(
    text: str,
    examples: Sequence[tuple[Example, AlignedPair]],
    knows: Callable[[str], bool],
    is_function_word: Callable[[str], bool],
    language: str,
) -> Iterator[Hint]:
    """Yield the hints for a sentence. The latest of the `examples` is first."""
    words = list(WORD.finditer(text))
    hashes = hash_words(text)
    is_word = [has_letters(word[0]) for word in words]
    positions_of = defaultdict(list)
    for position, word in enumerate(hashes):
        if is_word[position]:
            positions_of[word].append(position)
    samples = defaultdict[tuple[int, int], list[_Sample]](list)
    for example, aligned in examples:
        source = example.words
        for start, word in enumerate(source):
            for position in positions_of.get(word, ()):
                for length in range(1, min(_MAX_PHRASE_WORDS, len(source) - start, len(words) - position) + 1):
                    last = position + length - 1
                    if source[start + length - 1] != hashes[last]:
                        break
                    span = range(start, start + length)
                    if is_word[last] and (target := _translate_span(aligned, span, position == 0, language)):
                        samples[position, last].append(
                            _Sample(
                                target, example.is_imported, aligned.correction == span and (start > 0 or position == 0)
                            )
                        )
    for (first, last), found in samples.items():
        votes = defaultdict[str, float](float)
        for rank, sample in enumerate(found):
            votes[sample.target] += _RECENCY**rank
        total = sum(votes.values()) + _RECENCY ** len(found)
        is_new_word = first == last and not knows(words[first][0])
        has_term = last - first < _MAX_TERM_WORDS and _is_settled(found, is_new_word)
        has_term = has_term and not any(is_function_word(word[0]) for word in words[first : last + 1])
        for target, vote in votes.items():
            yield Hint(
                words[first].start(), words[last].end(), target, vote / total, has_term and target == found[0].target
            )


def _is_settled(samples: Sequence[_Sample], is_new_word: bool) -> bool:
    """Tell whether the latest sample is to be enforced: a correction, or a new word's translation, that none disputes.

    An earlier correction gives way to it, and so does anything from before a correction that was made twice.
    """
    latest, *earlier = samples
    if latest.is_imported or len(latest.target.split()) > _MAX_TERM_WORDS or not (latest.is_correction or is_new_word):
        return False
    is_undisputed = all(sample.target == latest.target or sample.is_correction for sample in earlier)
    return is_undisputed or earlier[0] == latest


def _translate_span(aligned: AlignedPair, span: range, opens_sentence: bool, language: str) -> str | None:
    """Return the translation of source words as it would stand in the new sentence, if it is of whole words."""
    targets = aligned.project(span.start, span.stop)
    if not targets or len(targets) > _MAX_TARGET_WORDS:
        return None
    first = aligned.target_spans[targets[0]][0]
    last = aligned.target_spans[targets[-1]][1]
    target = aligned.target[first:last]
    is_cut = aligned.target[first - 1 : first] == "-" or aligned.target[last : last + 1] in ("-", "'", "’")
    if is_cut or not (target[0].isalpha() and target[-1].isalnum()):
        return None
    is_name = aligned.source.startswith(target.split(" ")[0], aligned.source_spans[span.start][0])
    if targets[0] == 0 and not (opens_sentence or is_name or capitalizes_nouns(language)):
        return to_lower(target[0], language) + target[1:] if target[1:2].islower() else target
    return target
