"""Parts of the pipeline by themselves: word alignment, byte-pair encoding and transliteration."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import get_args

from dragoman.align.symmetrization import Symmetrization
from dragoman.api.arguments import CorpusArgument, read_pairs, require_choice, require_seed
from dragoman.core.corpus import Pair, StrPath
from dragoman.core.errors import require
from dragoman.core.outputs import OutputFile
from dragoman.data.cleaning.bitext import require_right_sides
from dragoman.data.documents import align_documents
from dragoman.formats.languages import Direction
from dragoman.formats.lines import TextArgument, open_text
from dragoman.formats.tables import format_tsv
from dragoman.formats.tmx import format_tmx
from dragoman.runtime.hardware import Hardware
from dragoman.text.subwords.bpe import Codes, mark_pieces, parse_vocabulary, unmark_pieces
from dragoman.text.subwords.bpe_learning import MAX_MERGES, learn_codes
from dragoman.text.subwords.transliteration import SCHEMES
from dragoman.workflows.alignment import AlignedPair, align_pairs

_WORDS_CACHED = 2**18

_PAIR_SUFFIXES = (".tsv", ".tmx")


def align_words(
    corpus: CorpusArgument,
    *,
    source: str,
    target: str,
    symmetrize: Symmetrization = "grow-diag-final-and",
    pretokenized: bool = False,
    seed: int = 1,
    threads: int | None = None,
    encoding: str | None = None,
) -> Iterator[AlignedPair]:
    """Learn word links from `corpus`, and yield each of its pairs with them, in order and without cleaning."""
    require_choice("--symmetrize", symmetrize, get_args(Symmetrization))
    require_seed(seed)
    threads = Hardware.choose(threads).threads
    pairs = read_pairs(corpus, source, target, encoding)
    return align_pairs(pairs, symmetrize, pretokenized=pretokenized, seed=seed, threads=threads)


def learn_bpe(
    texts: Sequence[TextArgument], merges: int, *, min_frequency: int = 2, encoding: str | None = None
) -> list[str]:
    """Learn BPE merges jointly from tokenised texts (Sennrich et al. 2016), and return the lines of a codes file."""
    require(not isinstance(texts, str), "Put a single text in a list: [text].")
    require(0 <= merges <= MAX_MERGES, f"--merges must be from 0 to {MAX_MERGES:,}.")
    lines = (line for text in texts for line in open_text(text, encoding).lines)
    counts = Counter(chain.from_iterable(line.split(" ") for line in lines))
    del counts[""]
    return list(learn_codes(counts, merges, min_frequency).lines())


def apply_bpe(
    codes: TextArgument,
    text: TextArgument,
    *,
    vocabulary: TextArgument = None,
    vocabulary_threshold: int = 1,
    encoding: str | None = None,
) -> Iterator[str]:
    """Yield each line of `text` with its words split into subwords, all but the last of each ending in @@.

    With a `vocabulary` of subwords and counts, those that it counts less often than the threshold are split further.
    """
    merges = Codes.parse(*open_text(codes, None)[:2])
    frequent_subwords = None
    if vocabulary is not None:
        frequent_subwords = parse_vocabulary(*open_text(vocabulary, None)[:2], vocabulary_threshold)

    @lru_cache(_WORDS_CACHED)
    def segment(word: str) -> str:
        subwords = merges.split(word)
        return mark_pieces(subwords if frequent_subwords is None else merges.restrict(subwords, frequent_subwords))

    return (" ".join([word and segment(word) for word in line.split(" ")]) for line in open_text(text, encoding).lines)


def undo_bpe(text: TextArgument, *, encoding: str | None = None) -> Iterator[str]:
    """Yield each line of `text` with its subwords joined into words again."""
    return map(unmark_pieces, open_text(text, encoding).lines)


def transliterate(scheme: str, text: TextArgument, *, undo: bool = False, encoding: str | None = None) -> Iterator[str]:
    """Yield each line of `text` in another script, reversibly: `iso9` for Cyrillic, or `gujarati` for Devanagari."""
    require_choice("The scheme", scheme, SCHEMES)
    convert = SCHEMES[scheme].undo if undo else SCHEMES[scheme].apply
    return map(convert, open_text(text, encoding).lines)


def pairs(
    source_path: StrPath,
    target_path: StrPath,
    *,
    source: str,
    target: str,
    output: StrPath | None = None,
    force: bool = False,
    encoding: str | None = None,
) -> list[Pair]:
    """Align the sentences of a document and its translation, or of two folders of them, and return the pairs.

    The documents may be of any format that can be translated. `output` names a TSV or TMX file for the pairs.
    """
    direction = Direction(source, target)
    paths = [Path(source_path), Path(target_path)]
    require(source.casefold() != target.casefold(), "--from and --to must be different languages.")
    output_file = None if output is None else OutputFile(Path(output), force)
    if output_file:
        require(output_file.path.suffix.lower() in _PAIR_SUFFIXES, f"{output} must end in .tsv or .tmx.")
        output_file.check(paths)
    corpus = align_documents(paths[0], paths[1], direction, encoding)
    require_right_sides([corpus], direction)
    sentence_pairs = list(corpus.pairs)
    if output_file:
        is_tmx = output_file.path.suffix.lower() == ".tmx"
        output_file.write(format_tmx(corpus.units(), direction) if is_tmx else format_tsv(sentence_pairs, direction))
    return sentence_pairs
