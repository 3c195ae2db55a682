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
from dragoman.core.spool import sample, select
from dragoman.formats.languages import Direction
from dragoman.text.cleaning import Cleaned, CleaningSettings, clean

logger = logging.getLogger(__name__)

_TOO_FEW_PAIRS = 1000
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.04, 1000
MOST_VALIDATED = 2000  # more would cost time and change no decision
_MOST_TUNED_ON = 10_000  # their merged n-best lists are held in memory
_MOST_IN_MEMORY = 100_000


@dataclass(frozen=True)
class Dataset:
    """The text for a run's own direction, and for any others."""

    training: Sequence[Pair]
    development: list[Pair]
    synthetic: Sequence[Pair] = ()
    """Pairs whose sources a machine wrote."""
    mono: Sequence[str] = ()
    """In the target language."""
    source_mono: Sequence[str] = ()
    others: Mapping[Direction, "Dataset"] = field(default_factory=dict)
    """The further directions to train, and those through a pivot."""
    zero_shot: Mapping[Direction, Sequence[Pair]] = field(default_factory=dict)
    """Pairs that the model made itself, for the directions that have no corpus."""

    def reversed(self) -> "Dataset":
        """The real pairs alone."""
        return Dataset(flipped(self.training), list(flipped(self.development)))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for source, target in chain(self.training, [("", "")], self.development):
            digest.update(f"{source}\t{target}\n".encode())
        for kind, texts in enumerate((chain.from_iterable(self.synthetic), self.mono, self.source_mono)):
            for text in texts:
                digest.update(f"{kind}{text}\n".encode())
        for other in self.others.values():
            digest.update(other.digest().encode())
        return digest.hexdigest()


def prepare_dataset(
    training: Sequence[Corpus], development: Sequence[Corpus], settings: CleaningSettings, *, validates: bool = True
) -> Dataset:
    """Clean both. With no `development` corpus, a slice of `training` is held out."""
    cleaned = clean_and_report(training, settings, "Training")
    if (distinct := len(np.unique(cleaned.pair_keys))) < _TOO_FEW_PAIRS:
        logger.warning(
            f"Too little data: only {_counted(distinct, 'different pair')}. Training goes ahead, "
            "but useful translations take several thousand."
        )
    if not validates:
        return Dataset(_at_hand(cleaned.pairs), [])
    if not development:
        return _hold_out(cleaned)
    held_out = _development(development, settings)
    if overlap := int(np.isin(held_out.pair_keys, cleaned.pair_keys).sum()):
        logger.warning(
            f"{overlap} of the {len(held_out.rows)} development pairs also occur in the training data, "
            "so development scores will be too good."
        )
    return Dataset(_at_hand(cleaned.pairs), list(sample(held_out.pairs, MOST_VALIDATED)))


def prepare_development(corpora: Sequence[Corpus], settings: CleaningSettings) -> list[Pair]:
    return list(sample(_development(corpora, settings).pairs, _MOST_TUNED_ON))


def prepare_text(corpora: Sequence[Corpus], settings: CleaningSettings, held_out: Sequence[str]) -> Sequence[str]:
    """The lines of `corpora` in one language, but for those that are `held_out`."""
    if not corpora:
        return ()
    cleaned = clean_and_report(corpora, settings, "Monolingual", "line")
    if (leaks := cleaned.have_sources(held_out)).any():
        logger.info(f"  {leaks.sum():,} more skipped: in the development data")
    return side_of(cleaned.where(~leaks).pairs, 0)


def sample_in_reach(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    """`sample`, where the count is as many as there is time to train on."""
    used = sample(pairs, count)
    if len(used) < len(pairs):
        logger.warning(f"The time is too short for all the data, so {len(used):,} pairs are used.")
    return used


def clean_and_report(corpora: Sequence[Corpus], settings: CleaningSettings, role: str, noun: str = "pair") -> Cleaned:
    cleaned = clean(corpora, settings)
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for corpus in corpora:
        for reason, skipped in corpus.skipped.items():
            counts[reason] += skipped.count
            first.setdefault(reason, f"{corpus.name}, {corpus.unit} {skipped.examples[0][0]}")
    reasons = "".join(f"\n  {count:,} skipped: {reason} (first in {first[reason]})" for reason, count in counts.items())
    origin = corpora[0].name if len(corpora) == 1 else f"{len(corpora)} files"
    if not len(cleaned.rows):
        wanted = "a corpus with translations" if noun == "pair" else "a file with sentences"
        raise DragomanError(f"There is no usable {noun} in {origin}. Give {wanted} in it.{reasons}")
    logger.info(f"{role} data: kept {_counted(len(cleaned.rows), noun)} from {origin}.{reasons}")
    return cleaned


def list_dropped(corpora: Sequence[Corpus]) -> Iterator[str]:
    """A line of JSON for each of the first pairs that each corpus lost for each reason."""
    for corpus in corpora:
        name = corpus.name.encode(errors="replace").decode()  # a path need not be text
        for reason, skipped in corpus.skipped.items():
            for line, pair in skipped.examples:
                texts = dict(zip(("source", "target"), pair or (), strict=False))
                yield json.dumps({"corpus": name, corpus.unit: line, "reason": reason, **texts}, ensure_ascii=False)


def _development(corpora: Sequence[Corpus], settings: CleaningSettings) -> Cleaned:
    return clean_and_report(corpora, settings.model_copy(update={"keep_duplicates": True}), "Development")


def _hold_out(cleaned: Cleaned) -> Dataset:
    """Only sources with a single translation are held out, so training sees none of them."""
    firsts, _, sources = cleaned.distinct()
    translations, pairs = np.bincount(sources), cleaned.pairs
    candidates = select(pairs, np.sort(firsts[translations[sources] == 1]))
    held_out = list(sample(candidates, min(int(len(translations) * _HELD_OUT_SHARE), _MOST_HELD_OUT)))
    if not held_out:
        logger.info("No pair can be spared for development, so validation uses the training pairs.")
        return Dataset(_at_hand(pairs), list(sample(select(pairs, np.sort(firsts)), _MOST_HELD_OUT)))
    logger.info(f"Holding out {_counted(len(held_out), 'pair')} for development.")
    return Dataset(_at_hand(cleaned.where(~cleaned.have_sources(side_of(held_out, 0))).pairs), held_out)


def _at_hand(pairs: Sequence[Pair]) -> Sequence[Pair]:
    return list(pairs) if len(pairs) <= _MOST_IN_MEMORY else pairs


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
