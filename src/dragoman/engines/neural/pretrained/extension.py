"""Vocabulary extension: subwords for the characters that a corpus needs and a pretrained model cannot write."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from dragoman.core.corpus import Pair
from dragoman.core.spool import sample
from dragoman.core.vocabulary import UNK, Vocabulary
from dragoman.engines.neural.model import NeuralModel
from dragoman.text.piece_pipeline import PiecePipeline

logger = logging.getLogger(__name__)

_PAIRS_SAMPLED = 100_000
_MIN_OCCURRENCES = 8  # from fewer, a network does not learn when to write the character
_MAX_ADDED = 1000
_CHARACTERS_NAMED = 20
_RELATIVE_SHARE = 0.5


@torch.no_grad()
def add_missing_characters(model: NeuralModel, pairs: Sequence[Pair]) -> NeuralModel:
    """Return the model with a subword for each such character of the targets. Its network is changed in place.

    Pretraining read and wrote those characters as the unknown token, so they begin near it and share its probability.
    """
    pipeline = model.pipeline
    network = model.network
    if not isinstance(pipeline, PiecePipeline):
        return model
    commonest = pipeline.count_unwritable(sample(pairs, _PAIRS_SAMPLED)).most_common(_MAX_ADDED)
    counts = dict(sorted((character, count) for character, count in commonest if count >= _MIN_OCCURRENCES))
    if not counts:
        return model
    characters = list(counts)
    logger.info(f"Adding {len(characters):,} characters to the subwords: {' '.join(characters[:_CHARACTERS_NAMED])}")
    relatives = [_relative(character, pipeline.target_vocabulary) for character in characters]
    network.embedding.weight = _with_rows(network.embedding.weight, relatives)
    if network.output_table is not None:
        network.output_table = _with_rows(network.output_table, relatives)
    assert network.output_bias is not None
    shares = torch.tensor(list(counts.values())) / sum(counts.values())
    network.output_bias = torch.cat([network.output_bias, network.output_bias[UNK] + shares.log()])
    network.target_tokens += len(characters)
    extended = pipeline.with_target_pieces(characters, shares_table=network.source_embedding is None)
    return replace(model, pipeline=extended)


def _relative(character: str, vocabulary: Vocabulary) -> int | None:
    """Return the id of the character in the other case, or else without its accent, if the vocabulary has one."""
    forms = [character.swapcase(), unicodedata.normalize("NFKD", character)[0]]
    return next((token for token in vocabulary.encode(forms) if token != UNK), None)


def _with_rows(table: Tensor, relatives: Sequence[int | None]) -> nn.Parameter:
    """Return `table` with new rows. They are frozen, so each is set apart by its relative's row or a random one."""
    mean = table.mean(dim=0)
    random_rows = torch.randn(len(relatives), table.shape[1], generator=torch.Generator().manual_seed(len(table)))
    random_rows *= table.std(dim=0)
    offsets = [random_rows[place] if token is None else table[token] - mean for place, token in enumerate(relatives)]
    return nn.Parameter(torch.cat([table, table[UNK] + _RELATIVE_SHARE * torch.stack(offsets)]))
