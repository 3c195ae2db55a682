"""The network of a recurrent feature: a one-layer RNN language model over events, which may also see the source."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.features.network_config import FeatureNetworkConfig
from dragoman.features.source_inputs import SentenceInput, WindowInput
from dragoman.nn.dropout import apply_dropout
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.cells import Transition
from dragoman.nn.output_layers import ClassSoftmax
from dragoman.nn.settings import RecurrentSettings


class FeatureNetwork(nn.Module):
    """The RNN language model, or with a source input the joint model, of Auli et al. (2013).

        h' = cell(drive(embedding(event)) + source_drive(source vector), h)

    It is a `Network` for the trainer, and always runs on the CPU, beside the decoder. Its examples have three columns:
    the sources, the source position of each event and of the end, and the events.
    """

    def __init__(self, config: FeatureNetworkConfig, token_counts: Tensor) -> None:
        super().__init__()
        self.config = config
        embedding_width = config.width // 2
        self.embedding = Embedding(config.tokens, embedding_width, 0, config.token_dropout, positions=False)
        self.transition = Transition(config.width, RecurrentSettings.model_validate({"cell": config.cell}))
        self.drive = nn.Linear(embedding_width, self.transition.drive_width, bias=False)
        self.readout = nn.Linear(config.width, embedding_width, bias=False)
        nn.init.zeros_(self.readout.weight)
        self.output = ClassSoftmax(token_counts, embedding_width) if config.normalised else None
        self.source: SentenceInput | WindowInput | None = None
        if config.source == "sentence":
            self.source = SentenceInput(config.source_tokens, embedding_width)
        elif config.source == "window":
            self.source = WindowInput(
                config.source_tokens, config.source_word_width, config.reach, config.token_dropout
            )
        if self.source:
            self.source_drive = nn.Linear(self.source.width, self.transition.drive_width, bias=False)

    def forward(self, sources: Ragged, positions: Ragged, events: Ragged) -> tuple[Tensor, Tensor]:
        """Return the states [tokens, width] that predict each token of each event and then EOS, and those labels."""
        lengths = events.lengths
        labels = np.full((lengths.max() + 1, len(events), events.values.shape[1]), PAD)  # [time, sentences, bag]
        labels[events.places, events.rows] = events.values
        labels[lengths, np.arange(len(events)), 0] = EOS
        previous = np.roll(labels, 1, axis=0)
        previous[0] = PAD
        previous[0, :, 0] = BOS
        cell_inputs = self.embed_events(previous)
        if self.source:
            source_rows = np.zeros(labels.shape[:2], np.int64)
            source_rows[positions.places, positions.rows] = self.config.source_rows(
                sources, positions.rows, positions.values
            )
            cell_inputs = cell_inputs + F.embedding(torch.from_numpy(source_rows), self.embed_sources(sources))

        zeros = torch.zeros(len(events), self.config.width)
        step = self.transition.step_function(len(labels), zeros)
        state = self.transition.initial_state(zeros)
        outputs = []
        for cell_input in cell_inputs.unbind():
            state = step(cell_input, state)
            outputs.append(state[0])
        states = self.readout(apply_dropout(torch.cat(outputs), self.config.dropout * self.training))
        unpadded = np.flatnonzero(labels != PAD)
        state_rows = torch.from_numpy(unpadded // labels.shape[2])  # the tokens of a bag share one state
        return states.index_select(0, state_rows), torch.from_numpy(labels.ravel()[unpadded])

    def embed_events(self, events: Array) -> Tensor:
        """Return the cell's input [..., drive width] for `events` [..., bag], whose tokens' embeddings are summed."""
        tokens = torch.from_numpy(events).long().flatten(0, -2)
        vectors = (self.embedding(tokens) * (tokens != PAD)[:, :, None]).sum(dim=1)
        return self.drive(apply_dropout(vectors, self.config.dropout * self.training)).unflatten(0, events.shape[:-1])

    def embed_sources(self, sources: Ragged) -> Tensor:
        """Return what each row of the source input adds to the cell's input: [rows, drive width]."""
        assert self.source
        return self.source_drive(apply_dropout(self.source(sources), self.config.dropout * self.training))

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the training loss of `labels` under the class-factored softmax."""
        assert self.output
        return self.output.loss(states, self.embedding.weight, labels, smoothing)

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Score `labels` for validation. The first tensor holds their log-probabilities."""
        assert self.output
        return self.output.score_labels(states, self.embedding.weight, labels)

    def sum_logits(self, events: Ragged) -> Tensor:
        """Return each sentence's unnormalised score, for a network that reads single tokens and no source."""
        states, labels = self(events, events, events)
        _, sentences = np.nonzero(np.arange(events.lengths.max() + 1)[:, None] <= events.lengths)
        logits = (states * F.embedding(labels, self.embedding.weight)).sum(dim=1)
        return logits.new_zeros(len(events)).index_add(0, torch.from_numpy(sentences), logits)
