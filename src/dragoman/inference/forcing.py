"""Forced decoding on a packed Transformer. Pairs share the encoding of a source, and the steps of a common prefix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.inference.batch import SOURCE_LENGTH, Batch, BatchPool
from dragoman.inference.output import NO_TOKEN
from dragoman.models.settings import aligning_layers
from dragoman.nn.packed.logits import ForcedLogits

_ROWS_PER_STEP = 192


@dataclass(frozen=True)
class PackedForcing:
    """A `ForcedDecoder` on a packed Transformer. A shortlist never narrows it."""

    batches: BatchPool

    def token_scores(self, sources: Ragged, targets: Ragged) -> Array:
        labels = targets.to_stream(EOS)
        scores = np.empty(len(labels), np.float32)
        for places, rows, logits in self.logits(sources, targets):
            scores[places] = logits.scores[rows, labels[places]] - logits.normalizers[rows]
        return scores

    def logits(self, sources: Ragged, targets: Ragged) -> Iterator[ForcedLogits]:
        with self.batches.borrow() as batch:
            tree = _PrefixTree(batch, sources, targets)
            order = np.argsort(tree.nodes.values, kind="stable")
            nodes = tree.nodes.values[order]
            for start, end in tree.steps():
                part = slice(*np.searchsorted(nodes, [start, end]))
                yield ForcedLogits(order[part], nodes[part] - start, batch.step(end - start, batch.network.output))

    def attention(self, sources: Ragged, targets: Ragged) -> list[Array]:
        with self.batches.borrow() as batch:
            tree = _PrefixTree(batch, sources, targets)
            longest = sources.lengths.max()
            weights = np.vstack([batch.attend(end - start)[:, :longest] for start, end in tree.steps()])
        _, lag = aligning_layers(batch.network.decoder.layer_count)
        return [
            weights[nodes[lag:][: len(nodes) - 1], :length]
            for nodes, length in zip(tree.nodes, sources.lengths, strict=True)
        ]


class _PrefixTree:
    """The prefixes of some targets, each once if the pairs that have it are neighbours. A node is a cache entry."""

    def __init__(self, batch: Batch, sources: Ragged, targets: Ragged) -> None:
        """Encode the `sources` in `batch`."""
        first_tokens = batch.network.first_tokens
        padded_sources = sources.padded(NO_TOKEN)
        is_new_source = np.append(True, (padded_sources[1:] != padded_sources[:-1]).any(axis=1))
        distinct = sources.take(np.flatnonzero(is_new_source))
        tokens = np.hstack([np.tile(first_tokens, (len(targets), 1)), targets.padded(NO_TOKEN)])  # [pairs, time]
        differs = is_new_source[:, None] | (tokens != np.roll(tokens, 1, axis=0))
        is_new = np.logical_or.accumulate(differs, axis=1) & (tokens != NO_TOKEN)
        # Nodes are numbered in the order of the pairs, so the latest at a position is the highest.
        nodes = np.maximum.accumulate(np.where(is_new, np.cumsum(is_new).reshape(tokens.shape) - 1, 0))
        pairs, positions = np.nonzero(is_new)

        source_entries = np.arange(len(distinct.values) + len(distinct))
        length = max(tokens.shape[1], padded_sources.shape[1] + 1)
        batch.reserve(length=length, targets=len(pairs), sources=len(source_entries))
        source_ends = batch.encode(distinct, source_entries)[np.cumsum(is_new_source) - 1]
        batch.targets.parents[: len(pairs)] = nodes[pairs, positions - 1]
        self._batch = batch
        own_fields = [tokens[is_new], positions, np.arange(len(pairs)), positions + 1]
        self._rows = np.array([*own_fields, source_ends[pairs], sources.lengths[pairs] + 1])
        predicting = slice(len(first_tokens) - 1, None)
        self.nodes = Ragged.from_lengths(nodes[:, predicting][tokens[:, predicting] != NO_TOKEN], targets.lengths + 1)
        """For each pair, the nodes that predict its target's tokens and EOS."""

    def steps(self) -> Iterator[tuple[int, int]]:
        """Put each run of nodes in the batch's rows in turn, and yield its bounds."""
        count = self._rows.shape[1]
        for start in range(0, count, _ROWS_PER_STEP):
            end = min(start + _ROWS_PER_STEP, count)
            self._batch.rows[: SOURCE_LENGTH + 1, : end - start] = self._rows[:, start:end]
            yield start, end
