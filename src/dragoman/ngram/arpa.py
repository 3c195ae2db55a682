"""The ARPA format, in which n-gram models pass between tools. It holds logs to base ten."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.trie import ROOT, Trie
from dragoman.core.vocabulary import BOS, EOS, UNK, GrowingVocabulary
from dragoman.ngram.model import Ngrams

_SPECIAL_IDS = {"<unk>": UNK, "<s>": BOS, "</s>": EOS}
# A text may have "<s>" as an ordinary word. It is written with a backslash before it.
_LOOKS_SPECIAL = re.compile(r"\\*(?:<unk>|</?s>)")
_COUNT_LINE = re.compile(r"ngram\s+\d+\s*=\s*(\d{1,18})")
_LOG_TEN = math.log(10)
_MIN_LOG10_PROBABILITY = -100.0  # what KenLM gives an unknown word, in a model that has no place for one


def write_arpa(ngrams: Ngrams, words: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a model's ARPA file. `words` are the tokens of the vocabulary."""
    escaped_words = (f"\\{word}" if _LOOKS_SPECIAL.fullmatch(word) else word for word in words)
    spellings = ["", *_SPECIAL_IDS, *escaped_words]
    levels = list(pairwise(ngrams.trie.level_offsets()))[1:]
    parents = ngrams.trie.parents
    last_words = ngrams.trie.words
    yield "\\data\\"
    yield from (f"ngram {order}={end - start}" for order, (start, end) in enumerate(levels, 1))
    contexts = [""]
    first_context = 0
    for order, (start, end) in enumerate(levels, 1):
        yield from ("", f"\\{order}-grams:")
        keys = zip((parents[start:end] - first_context).tolist(), last_words[start:end].tolist(), strict=True)
        texts = [contexts[parent] + spellings[word] for parent, word in keys]
        log_probabilities = (ngrams.log_probabilities[start:end] / _LOG_TEN).tolist()
        backoffs = (ngrams.backoffs[start:end] / _LOG_TEN).tolist()
        layout = "{1:.8g}\t{0}\t{2:.8g}" if order < len(levels) else "{1:.8g}\t{0}"
        yield from map(layout.format, texts, log_probabilities, backoffs)
        contexts = [f"{text} " for text in texts]
        first_context = start
    yield from ("", "\\end\\")


def read_arpa(lines: Iterable[str], name: str, vocabulary: GrowingVocabulary) -> Ngrams:
    """Parse the lines of the ARPA file `name`. Words that are new to `vocabulary` are added to it."""
    stripped_lines = (line.strip(" \t") for line in lines)
    numbered_lines = ((number, text) for number, text in enumerate(stripped_lines, 1) if text)
    if not any(text == "\\data\\" for _, text in numbered_lines):
        raise DragomanError(f"{name} has no line \\data\\, so it is not an ARPA file. Give a model in that format.")
    ids: dict[str, int] = {}
    declared_counts: list[int] = []
    counts: list[int] = []
    words = array("i")
    log10_values = array("f")  # the probability and the back-off weight of each n-gram in turn
    order = 0
    for number, text in numbered_lines:
        try:
            if text == "\\end\\":
                break
            if text == f"\\{order + 1}-grams:":
                counts.append(0)
                order += 1
            elif not order:
                declared_counts.append(int(_COUNT_LINE.findall(text)[0]))
            else:
                fields = text.replace("\t", " ").split(" ")
                probability, *ngram = filter(None, fields) if "" in fields else fields
                backoff = float(ngram.pop()) if len(ngram) == order + 1 else 0
                log10_values.extend((float(probability), backoff))
                if len(ngram) != order:
                    raise ValueError
                if order == 1:
                    spelling = ngram[0]
                    unescaped = spelling[1:] if _LOOKS_SPECIAL.fullmatch(spelling) else spelling
                    ids[spelling] = _SPECIAL_IDS.get(spelling) or vocabulary[unescaped]
                words.extend(map(ids.__getitem__, ngram))
                counts[-1] += 1
        except (ValueError, LookupError):
            expected = f"a number and {order} of the listed words" if order else "a count such as `ngram 1=20`"
            raise DragomanError(f"{name}, line {number}: expected {expected}. Give an ARPA file.") from None
    else:
        raise DragomanError(f"{name} stops before its line \\end\\. Copy it again.")
    if counts != declared_counts:
        raise DragomanError(
            f"{name} promises {declared_counts} n-grams of each length, but has {counts}. Copy it again."
        )
    if not {"<s>", "</s>"} <= ids.keys():
        raise DragomanError(f"{name} lacks <s> or </s>. Give a model of whole sentences.")
    lengths = np.repeat(np.arange(1, order + 1), counts)
    if "<unk>" not in ids:
        words.append(UNK)
        log10_values.extend((_MIN_LOG10_PROBABILITY, 0))
        lengths = np.append(lengths, 1)
    rows = Ragged(np.frombuffer(words, np.int32), np.concatenate([[0], np.cumsum(lengths)]))
    return _build_ngrams(rows, np.frombuffer(log10_values, np.float32).reshape(-1, 2), name)


def _build_ngrams(rows: Ragged, log10_values: np.ndarray, name: str) -> Ngrams:
    """Put the n-grams `rows` in a trie, with their probabilities and back-off weights [n-grams, 2]."""
    if not (log10_values < np.inf).all():
        raise DragomanError(f"{name} has a value that is not a number. Estimate the model again.")
    trie, nodes = Trie.from_rows(rows)
    values = np.full((2, len(trie)), np.nan)
    values[:, nodes] = np.maximum(log10_values.T, _MIN_LOG10_PROBABILITY) * _LOG_TEN
    values[:, ROOT] = 0
    if np.isnan(values).any():
        raise DragomanError(
            f"{name} lists an n-gram but not its context, which KenLM refuses too. Prune the model in another way."
        )
    values[1, trie.level_offsets()[-2] :] = 0  # nothing backs off from the top order
    return Ngrams(trie, *values)
