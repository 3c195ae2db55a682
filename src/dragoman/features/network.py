"""The network of a recurrent feature: one layer that reads events, and perhaps the source."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.nn.dropout import dropped
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.cells import RecurrentSettings, Transition
from dragoman.nn.output_layers import ClassSoftmax


class Shape(SettingsGroup):
    tokens: int = Field(ge=1)
    width: int = Field(ge=2)
    cell: Literal["elman", "lstm", "gru"]
    source: Literal["sentence", "window"] | None = None
    source_tokens: int = Field(default=0, ge=0)
    reach: int = Field(default=2, ge=0)
    normalised: bool = True
    """If not, a token's score is its logit, and all are zero before training."""
    dropout: float = 0
    token_dropout: float = 0


class FeatureNetwork(nn.Module):
    """A `Network` for the trainer. It always runs on the CPU, beside the decoder.

    Its examples are the sources, the place in those of each event and of the end, and the events.
    """

    def __init__(self, shape: Shape, counts: Tensor) -> None:
        super().__init__()
        self.shape, narrow = shape, shape.width // 2
        self.embedding = Embedding(shape.tokens, narrow, 0, shape.token_dropout, positions=False)
        self.transition = Transition(shape.width, RecurrentSettings.model_validate({"cell": shape.cell}))
        self.drive = nn.Linear(narrow, self.transition.drive_width, bias=False)
        self.readout = nn.Linear(shape.width, narrow, bias=False)
        nn.init.zeros_(self.readout.weight)
        self.output = ClassSoftmax(counts, narrow) if shape.normalised else None
        self.source: SentenceInput | WindowInput | None = None
        if shape.source == "sentence":
            self.source = SentenceInput(shape.source_tokens, narrow)
        elif shape.source == "window":
            self.source = WindowInput(shape.source_tokens, -(-narrow // 2), shape.reach, shape.token_dropout)
        if self.source:
            self.source_drive = nn.Linear(self.source.width, self.transition.drive_width, bias=False)

    def forward(self, sources: Ragged, places: Ragged, events: Ragged) -> tuple[Tensor, Tensor]:
        """The states [tokens, width] that predict each token of each event and then EOS, and those labels."""
        lengths, rate = events.lengths, self.shape.dropout * self.training
        labels = np.full((lengths.max() + 1, len(events), events.values.shape[1]), PAD)  # [time, sentences, bag]
        labels[events.places, events.rows], labels[lengths, np.arange(len(events)), 0] = events.values, EOS
        previous = np.roll(labels, 1, axis=0)
        previous[0], previous[0, :, 0] = PAD, BOS
        drives = self.read(previous)
        if self.source:
            rows = np.zeros(labels.shape[:2], np.int64)
            rows[places.places, places.rows] = self.source.rows(sources, places.rows, places.values)
            drives = drives + F.embedding(torch.from_numpy(rows), self.read_sources(sources))

        blank = torch.zeros(len(events), self.shape.width)
        advance, state, outputs = self.transition.over(len(labels), blank), self.transition.first_state(blank), []
        for drive in drives.unbind():
            state = advance(drive, state)
            outputs.append(state[0])
        states = self.readout(dropped(torch.cat(outputs), rate))
        real = np.flatnonzero(labels != PAD)
        return states.index_select(0, torch.from_numpy(real // labels.shape[2])), torch.from_numpy(labels.ravel()[real])

    def read(self, events: Array) -> Tensor:
        """What `events` [..., bag] feed to the cell: [..., drive width]."""
        tokens = torch.from_numpy(events).long().flatten(0, -2)
        vectors = (self.embedding(tokens) * (tokens != PAD)[:, :, None]).sum(dim=1)
        return self.drive(dropped(vectors, self.shape.dropout * self.training)).unflatten(0, events.shape[:-1])

    def read_sources(self, sources: Ragged) -> Tensor:
        """What each row of the source input feeds to the cell."""
        assert self.source
        return self.source_drive(dropped(self.source(sources), self.shape.dropout * self.training))

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        assert self.output
        return self.output.loss(states, self.embedding.weight, labels, smoothing)

    def judge(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        assert self.output
        return self.output.judge(states, self.embedding.weight, labels)

    def totals(self, events: Ragged) -> Tensor:
        """[sentences]: the summed logits, of a network that reads single tokens and no source."""
        states, labels = self(events, events, events)
        sentences = np.nonzero(np.arange(events.lengths.max() + 1)[:, None] <= events.lengths)[1]
        logits = (states * F.embedding(labels, self.embedding.weight)).sum(dim=1)
        return logits.new_zeros(len(events)).index_add(0, torch.from_numpy(sentences), logits)
