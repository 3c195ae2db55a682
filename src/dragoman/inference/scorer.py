"""A packed Transformer as a `Scorer`, for ensembles and for the kinds of search that need every score."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.inference.batch import Batch, BatchPool
from dragoman.inference.forcing import PackedForcing
from dragoman.inference.output import OutputLayer


@dataclass
class PackedState:
    """The hypotheses of some sentences, in a batch that is theirs for as long as this lasts."""

    batch: Batch
    sentences: Ints
    """[sentences left, 3]: the last entry of the source, its length, and its slot."""
    entries: Ints
    """The last entry of each hypothesis, [sentences left, hypotheses]."""
    tokens: Ints
    """The token of each column of the logits, [slots, columns]."""
    panels: Ints | None = None
    """The batch's array in which the weights of the extra tokens stand."""
    length: int = 0
    entry_count: int = 0


@dataclass(frozen=True)
class PackedScorer:
    """With `select_extras`, which gives each source's extra tokens, `output` is a shortlist. It narrows only `step`."""

    batches: BatchPool
    output: OutputLayer
    select_extras: Callable[[Ragged], Ints] | None = None

    def start(self, sources: Ragged) -> PackedState:
        batch = self.batches.acquire()
        lengths = sources.lengths + 1
        batch.reserve(length=int(lengths.max()), sources=int(lengths.sum()))
        ends = batch.encode(sources, np.arange(lengths.sum()))
        tokens = np.tile(self.output.copy_columns().tokens, (len(sources) if self.select_extras else 1, 1))
        if self.select_extras:
            tokens[:, -self.output.extra_count :] = self.output.fill_extras(self.select_extras(sources))
        sentences = np.stack([ends, lengths, np.arange(len(sources))], axis=1)
        state = PackedState(batch, sentences, np.zeros((len(sources), 1), np.int64), tokens)
        weakref.finalize(state, self.batches.release, batch)
        return state

    def step(self, state: PackedState, tokens: Tensor) -> Tensor:
        if state.length:
            return self._append(state, tokens.numpy())
        return [self._append(state, np.full(tokens.shape, token)) for token in self.batches.network.first_tokens][-1]

    def select(self, state: PackedState, sentences: Ints, parents: Ints) -> None:
        state.sentences = state.sentences[sentences]
        state.entries = state.entries[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        token_scores = PackedForcing(self.batches).token_scores(sources, targets)
        return torch.from_numpy(np.add.reduceat(token_scores, targets.offsets[:-1] + np.arange(len(targets))))

    def _append(self, state: PackedState, tokens: Ints) -> Tensor:
        batch = state.batch
        output = self.output
        count = tokens.size
        entries = np.arange(state.entry_count, state.entry_count + count)
        state.entry_count += count
        batch.reserve(rows=max(count, len(state.tokens)), length=state.length + 1, targets=state.entry_count)
        batch.targets.parents[entries] = state.entries.ravel()
        positions = np.full(count, state.length)
        sentences = state.sentences.repeat(tokens.shape[1], axis=0)
        batch.rows[:, :count] = tokens.ravel(), positions, entries, positions + 1, *sentences.T
        state.entries = entries.reshape(tokens.shape)
        state.length += 1

        target_tokens = batch.network.shape.target_tokens
        if self.select_extras and state.panels is not batch.extra_panels(output):
            state.panels = batch.extra_panels(output)
            for slot_tokens, panels in zip(state.tokens, state.panels, strict=False):
                output.gather_extras(slot_tokens[-output.extra_count :], panels)
        logits = batch.step(count, output)
        scores = logits.scores[:count]
        scores -= logits.normalizers[:count, None]
        if self.select_extras:
            listed = scores
            scores = np.full((count, target_tokens + 1), -np.inf, np.float32)  # the last column is for NO_TOKEN
            np.put_along_axis(scores, state.tokens[sentences[:, 2]], listed, axis=1)
        return torch.from_numpy(scores)[:, :target_tokens].unflatten(0, tokens.shape)
