"""From corpora to the pairs to train and to validate on, with a report of what became of them."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from dragoman.core.corpus import Corpus, Pair, flipped, side_of
from dragoman.core.errors import DragomanError
from dragoman.core.spool import concatenated, sample, select
from dragoman.data.cleaning.basic import Cleaned, clean
from dragoman.data.cleaning.bitext import filter_pairs, require_right_sides, split_paragraphs
from dragoman.data.cleaning.languages import is_translation
from dragoman.data.settings import CleaningSettings
from dragoman.formats.languages import Direction

logger = logging.getLogger(__name__)

MAX_VALIDATION_PAIRS = 2000  # more would cost time and change no decision

_MIN_USEFUL_PAIRS = 1000
_PARAGRAPH_WORDS = 100  # beyond this, sentences are aligned better one by one
_HELD_OUT_SHARE = 0.04
_MAX_HELD_OUT = 1000
_MAX_TUNING_PAIRS = 10_000  # their merged n-best lists are held in memory
_MAX_PAIRS_IN_MEMORY = 100_000


@dataclass(frozen=True)
class Dataset:
    """The cleaned text for a run's own direction, and for any others."""

    training: Sequence[Pair]
    development: list[Pair]
    synthetic: Sequence[Pair] = ()
    """Pairs whose sources a machine wrote."""
    mono_texts: Sequence[Sequence[str]] = ()
    """The lines of each monolingual text in the target language."""
    source_mono: Sequence[str] = ()
    others: Mapping[Direction, "Dataset"] = field(default_factory=dict)
    """The further directions to train, and those through a pivot."""
    zero_shot: Mapping[Direction, Sequence[Pair]] = field(default_factory=dict)
    """Pairs that the model made itself, for the directions that have no corpus."""
    is_held_out: bool = False
    """Whether the development pairs were taken from the training corpus."""

    @property
    def mono(self) -> Sequence[str]:
        """The lines of all the monolingual texts in the target language."""
        return concatenated(self.mono_texts)

    def reversed(self) -> "Dataset":
        """Return the real pairs alone, from the target language into the source language."""
        return Dataset(flipped(self.training), list(flipped(self.development)))

    def digest(self) -> str:
        """Return a hash of all the text, by which a resumed run knows that it has the same."""
        digest = hashlib.sha256()
        for source, target in chain(self.training, [("", "")], self.development):
            digest.update(f"{source}\t{target}\n".encode())
        for kind, texts in enumerate((chain.from_iterable(self.synthetic), self.mono, self.source_mono)):
            for text in texts:
                digest.update(f"{kind}{text}\n".encode())
        for other in self.others.values():
            digest.update(other.digest().encode())
        return digest.hexdigest()


def prepare_bitext(
    training: Sequence[Corpus],
    development: Sequence[Corpus],
    direction: Direction,
    settings: CleaningSettings,
    *,
    pretokenized: bool,
) -> None:
    """Split, filter and realign the pairs of these corpora in place, if they are translations between two languages."""
    if not settings.filter_pairs or not is_translation(concatenated([part.pairs for part in training]), direction):
        return
    require_right_sides([*training, *development], direction)
    if not pretokenized:
        split_paragraphs(training, direction, settings.max_words, min(_PARAGRAPH_WORDS, settings.max_words))
        split_paragraphs(development, direction, settings.max_words, settings.max_words)
    filter_pairs(training, direction)


def prepare_dataset(
    training: Sequence[Corpus], development: Sequence[Corpus], settings: CleaningSettings, *, validates: bool = True
) -> Dataset:
    """Clean both kinds of corpus, and keep them apart. With no `development` corpus, a slice is held out."""
    held_out = _clean_development(development, settings) if development and validates else None
    cleaned = clean_and_report(training, settings, "Training", held_out if settings.filter_pairs else None)
    if (distinct := len(np.unique(cleaned.pair_keys))) < _MIN_USEFUL_PAIRS:
        logger.warning(
            f"Too little data: only {_counted(distinct, 'different pair')}. Training goes ahead, "
            "but useful translations take several thousand."
        )
    if not validates:
        return Dataset(_loaded_if_few(cleaned.pairs), [])
    if not held_out:
        return _hold_out(cleaned)
    if overlap := int(np.isin(held_out.pair_keys, cleaned.pair_keys).sum()):
        problem = f"{overlap} of the {len(held_out.rows)} development pairs also occur in the training data"
        if settings.filter_pairs:
            logger.warning(f"{problem}, of which they are the greater part. So they are not used for development.")
            return _hold_out(cleaned)
        logger.warning(f"{problem}, so development scores will be too good.")
    return Dataset(_loaded_if_few(cleaned.pairs), list(sample(held_out.pairs, MAX_VALIDATION_PAIRS)))


def prepare_development(corpora: Sequence[Corpus], settings: CleaningSettings) -> list[Pair]:
    """Return the cleaned pairs to tune on, or a sample of them."""
    return list(sample(_clean_development(corpora, settings).pairs, _MAX_TUNING_PAIRS))


def prepare_texts(
    corpora: Sequence[Corpus], settings: CleaningSettings, held_out: Sequence[str]
) -> list[Sequence[str]]:
    """Return the cleaned lines of each monolingual corpus that has any, but for those that are `held_out`."""
    if not corpora:
        return []
    cleaned = clean_and_report(corpora, settings, "Monolingual", noun="line")
    if (is_leak := cleaned.have_sources(held_out)).any():
        logger.info(f"  {is_leak.sum():,} more skipped: in the development data")
    return [side_of(select(cleaned.spool, rows), 0) for rows in cleaned.where(~is_leak).rows_by_corpus() if len(rows)]


def sample_in_reach(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    """Sample the `count` pairs that there is time to train on, and warn if that leaves any out."""
    sampled = sample(pairs, count)
    if len(sampled) < len(pairs):
        logger.warning(f"The time is too short for all the data, so {len(sampled):,} pairs are used.")
    return sampled


def clean_and_report(
    corpora: Sequence[Corpus],
    settings: CleaningSettings,
    role: str,
    development: Cleaned | None = None,
    noun: str = "pair",
) -> Cleaned:
    """Clean the corpora, and log what was kept and dropped under the name of their `role`. Something must be kept."""
    cleaned = clean(corpora, settings, development)
    counts: Counter[str] = Counter()
    first_places: dict[str, str] = {}
    for corpus in corpora:
        for reason, skipped in corpus.skipped.items():
            counts[reason] += len(skipped)
            first_places.setdefault(reason, f"{corpus.name}, {corpus.unit} {skipped[0][0]}")
    reasons = "".join(
        f"\n  {count:,} skipped: {reason} (first in {first_places[reason]})" for reason, count in counts.items()
    )
    origin = corpora[0].name if len(corpora) == 1 else f"{len(corpora)} files"
    if not len(cleaned.rows):
        remedy = "a corpus with translations" if noun == "pair" else "a file with sentences"
        raise DragomanError(f"There is no usable {noun} in {origin}. Give {remedy} in it.{reasons}")
    logger.info(f"{role} data: kept {_counted(len(cleaned.rows), noun)} from {origin}.{reasons}")
    return cleaned


def list_dropped(corpora: Sequence[Corpus]) -> Iterator[str]:
    """Yield a line of JSON for each pair that was dropped, with its place and the reason."""
    for corpus in corpora:
        name = corpus.name.encode(errors="replace").decode()  # a path need not be text
        for reason, skipped in corpus.skipped.items():
            for line, pair in skipped:
                texts = dict(zip(("source", "target"), pair or (), strict=False))
                yield json.dumps({"corpus": name, corpus.unit: line, "reason": reason, **texts}, ensure_ascii=False)


def _clean_development(corpora: Sequence[Corpus], settings: CleaningSettings) -> Cleaned:
    return clean_and_report(corpora, settings.model_copy(update={"keep_duplicates": True}), "Development")


def _hold_out(cleaned: Cleaned) -> Dataset:
    """Hold out only sources with a single translation, so that training sees none of them."""
    firsts, _, sources = cleaned.distinct()
    translation_counts = np.bincount(sources)
    pairs = cleaned.pairs
    candidates = select(pairs, np.sort(firsts[translation_counts[sources] == 1]))
    held_out = list(sample(candidates, min(int(len(translation_counts) * _HELD_OUT_SHARE), _MAX_HELD_OUT)))
    if not held_out:
        logger.info("No pair can be spared for development, so validation uses the training pairs.")
        return Dataset(_loaded_if_few(pairs), list(sample(select(pairs, np.sort(firsts)), _MAX_HELD_OUT)))
    logger.info(f"Holding out {_counted(len(held_out), 'pair')} for development.")
    return Dataset(
        _loaded_if_few(cleaned.where(~cleaned.have_sources(side_of(held_out, 0))).pairs), held_out, is_held_out=True
    )


def _loaded_if_few(pairs: Sequence[Pair]) -> Sequence[Pair]:
    return list(pairs) if len(pairs) <= _MAX_PAIRS_IN_MEMORY else pairs


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
