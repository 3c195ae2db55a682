"""The ARPA format, in which n-gram models pass between tools. It holds logs to base ten."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.core.vocabulary import BOS, EOS, UNK, GrowingVocabulary
from dragoman.ngram.model import Ngrams

_MARKS = {"<unk>": UNK, "<s>": BOS, "</s>": EOS}
# A text may have "<s>" as an ordinary word. It is written with a backslash before it.
_LOOKS_LIKE_A_MARK = re.compile(r"\\*(?:<unk>|</?s>)")
_COUNT = re.compile(r"ngram\s+\d+\s*=\s*(\d{1,18})")
_LOG_TEN = math.log(10)
_FLOOR = -100.0  # what KenLM gives an unknown word, in a model that has no place for one


def write_arpa(ngrams: Ngrams, words: Sequence[str]) -> Iterator[str]:
    """The lines of the file. `words` are the tokens of the vocabulary."""
    names = ["", *_MARKS, *("\\" * bool(_LOOKS_LIKE_A_MARK.fullmatch(word)) + word for word in words)]
    levels = list(pairwise(ngrams.trie.level_offsets()))[1:]
    parents, last_words = ngrams.trie.parents, ngrams.trie.words
    yield "\\data\\"
    yield from (f"ngram {length}={end - start}" for length, (start, end) in enumerate(levels, 1))
    contexts, first_context = [""], 0
    for length, (start, end) in enumerate(levels, 1):
        yield from ("", f"\\{length}-grams:")
        keys = zip((parents[start:end] - first_context).tolist(), last_words[start:end].tolist(), strict=True)
        spelt = [contexts[parent] + names[word] for parent, word in keys]
        values = ((logs[start:end] / _LOG_TEN).tolist() for logs in (ngrams.log_probabilities, ngrams.backoffs))
        layout = "{1:.8g}\t{0}\t{2:.8g}" if length < len(levels) else "{1:.8g}\t{0}"
        yield from map(layout.format, spelt, *values)
        contexts, first_context = [f"{ngram} " for ngram in spelt], start
    yield from ("", "\\end\\")


def read_arpa(lines: Iterable[str], name: str, vocabulary: GrowingVocabulary) -> Ngrams:
    """Words that are new to `vocabulary` are added to it."""
    numbered = ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip(" \t")))
    if not any(text == "\\data\\" for _, text in numbered):
        raise DragomanError(f"{name} has no line \\data\\, so it is not an ARPA file. Give a model in that format.")
    ids, promised, found = dict[str, int](), list[int](), list[int]()
    words, logs, length = array("i"), array("f"), 0
    for number, text in numbered:
        try:
            if text == "\\end\\":
                break
            if text == f"\\{length + 1}-grams:":
                found.append(0)
                length += 1
            elif not length:
                promised.append(int(_COUNT.findall(text)[0]))
            else:
                fields = text.replace("\t", " ").split(" ")
                value, *ngram = filter(None, fields) if "" in fields else fields
                logs.extend((float(value), float(ngram.pop()) if len(ngram) == length + 1 else 0))
                if len(ngram) != length:
                    raise ValueError
                if length == 1:
                    ids[ngram[0]] = _word_id(ngram[0], vocabulary)
                words.extend(map(ids.__getitem__, ngram))
                found[-1] += 1
        except (ValueError, LookupError):
            expected = f"a number and {length} of the listed words" if length else "a count such as `ngram 1=20`"
            raise DragomanError(f"{name}, line {number}: expected {expected}. Give an ARPA file.") from None
    else:
        raise DragomanError(f"{name} stops before its line \\end\\. Copy it again.")
    if found != promised:
        raise DragomanError(f"{name} promises {promised} n-grams of each length, but has {found}. Copy it again.")
    if not {"<s>", "</s>"} <= ids.keys():
        raise DragomanError(f"{name} lacks <s> or </s>. Give a model of whole sentences.")
    lengths = np.repeat(np.arange(1, length + 1), found)
    if "<unk>" not in ids:
        words.append(UNK)
        logs.extend((_FLOOR, 0))
        lengths = np.append(lengths, 1)
    rows = Ragged(np.frombuffer(words, np.int32), np.concatenate([[0], np.cumsum(lengths)]))
    return _listed(rows, np.frombuffer(logs, np.float32).reshape(-1, 2), name)


def _word_id(spelling: str, vocabulary: GrowingVocabulary) -> int:
    return _MARKS.get(spelling) or vocabulary[spelling[1:] if _LOOKS_LIKE_A_MARK.fullmatch(spelling) else spelling]


def _listed(rows: Ragged, logs: np.ndarray, name: str) -> Ngrams:
    if not (logs < np.inf).all():
        raise DragomanError(f"{name} has a value that is not a number. Estimate the model again.")
    trie, nodes = Trie.of_rows(rows)
    values = np.full((2, len(trie)), np.nan)
    values[:, nodes], values[:, 0] = np.maximum(logs.T, _FLOOR) * _LOG_TEN, 0
    if np.isnan(values).any():
        raise DragomanError(
            f"{name} lists an n-gram but not its context, which KenLM refuses too. Prune the model in another way."
        )
    values[1, trie.level_offsets()[-2] :] = 0  # nothing backs off from the top order
    return Ngrams(trie, *values)
