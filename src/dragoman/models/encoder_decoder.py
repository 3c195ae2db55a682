"""A translation network has any stack of mixers as the encoder, and any causal one as the decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.models.settings import aligning_layers
from dragoman.models.token_network import TokenNetwork
from dragoman.nn.embedding import Embedding
from dragoman.nn.loss import label_log_probabilities, smoothed_cross_entropy
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.static_beams import StaticBeams


class EncoderDecoder(TokenNetwork):
    """An encoder-decoder is a `Scorer` for search, and a `Network` for the trainer.

    One table embeds both languages and projects the output, unless others are given for the source or the
    output. The tokens that a target can hold come first in it, and the softmax covers only those.
    """

    output_bias: Tensor | None
    start_id = BOS
    """What the decoder reads in place of BOS, such as the tag of a language."""

    def __init__(
        self,
        embedding: Embedding,
        encoder: Mixer,
        decoder: Mixer,
        target_tokens: int,
        *,
        source_embedding: Embedding | None = None,
        output_table: nn.Parameter | None = None,
        output_bias: Tensor | None = None,
        replayable: bool = True,
        tag_follows_bos: bool = False,
    ) -> None:
        """`replayable` says that the mixers' steps can be recorded: see `Mixer`.

        With `tag_follows_bos`, the decoder reads BOS before `start_id`, and what it predicts from BOS is ignored.
        """
        super().__init__()
        self.replayable = replayable
        self.tag_follows_bos = tag_follows_bos
        self.embedding = embedding
        self.encoder = encoder
        self.decoder = decoder
        self.target_tokens = target_tokens
        self.source_embedding = source_embedding
        self.output_table = output_table
        self.register_buffer("output_bias", output_bias)

    def forward(self, *columns: Ragged) -> tuple[Tensor, Tensor]:
        """Return the states [tokens, width] that predict each target token and EOS, and those labels [tokens].

        Between the sources and the targets, a column may give each pair a `start_id` of its own.
        """
        sources, *starts, targets = columns
        labels = targets.padded(PAD, end=EOS)  # [sentences, time]
        states = self._teacher_force(labels, self._encode(sources), starts[0].values if starts else None)
        return self._drop_padding(states, labels)

    @property
    def output_weight(self) -> Tensor:
        """Return the output projection, [target tokens, width]."""
        return self.embedding.weight[: self.target_tokens] if self.output_table is None else self.output_table

    @property
    def tables(self) -> list[nn.Parameter]:
        """Return the weights that have a row for each token."""
        source = self.source_embedding.weight if self.source_embedding else None
        return [table for table in (self.embedding.weight, source, self.output_table) if table is not None]

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the summed cross-entropy of `labels`, with label smoothing."""
        return smoothed_cross_entropy(states, self.output_weight, labels, smoothing, self.output_bias)

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each label, and whether it is ranked first."""
        return label_log_probabilities(states, self.output_weight, labels, self.output_bias)

    def start(self, sources: Ragged) -> Cache:
        """Encode `sources`, and return the decoder's state before the first target token."""
        cache = self._encode(sources)
        cache.beams = (StaticBeams if self.replayable else PlainBeams)(len(sources))
        return cache

    def step(self, state: Cache, tokens: Tensor) -> Tensor:
        """Append `tokens` [sentences, hypotheses], and return the log-probability of every next token."""
        assert state.beams
        if not state.beams.length and self.start_id != BOS:
            if self.tag_follows_bos:
                self._append(state, tokens)
            tokens = torch.full_like(tokens, self.start_id)
        return self._append(state, tokens)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        """Return the log-probability of each target given its source, by forced decoding: [sentences]."""
        token_scores = self.force_tokens(sources, targets)
        return torch.segment_reduce(token_scores, "sum", lengths=self._tensor(targets.lengths + 1))

    def force_tokens(self, sources: Ragged, targets: Ragged) -> Tensor:
        """Return the log-probability of each target token and of each EOS: [tokens]."""
        return self.score_labels(*self(sources, targets))[0]

    def attention(self, sources: Ragged, targets: Ragged) -> Tensor:
        """Return the cross-attention of each target token, [sentences, target time, source time]. Both end in EOS."""
        cache = self._encode(sources)
        cache.attention = []
        self._teacher_force(targets.padded(PAD, end=EOS), cache)
        layers, lag = aligning_layers(len(cache.attention))
        weights = torch.stack([cache.attention[layer]() for layer in layers]).mean(0)
        return weights[:, int(self.tag_follows_bos) :].roll(-lag, dims=1)

    def distributions(self, states: Tensor) -> Tensor:
        """Return the log-probability of every token after each of `states`."""
        return F.linear(states, self.output_weight, self.output_bias).log_softmax(dim=-1)

    def _append(self, state: Cache, tokens: Tensor) -> Tensor:
        assert state.beams
        x = self.embedding(tokens, state.beams.length)  # [sentences, hypotheses, width]
        return state.beams.step(lambda x: self.distributions(self.decoder(x, state)), x)

    def _teacher_force(self, labels: Ints, cache: Cache, starts: Ints | None = None) -> Tensor:
        """Return the decoder's states that predict `labels` [sentences, time], each from the labels before it."""
        tokens = np.insert(labels[:, :-1], 0, self.start_id if starts is None else starts, axis=1)
        if not self.tag_follows_bos:
            return self.decoder(self.embedding(self._tensor(tokens)), cache)
        return self.decoder(self.embedding(self._tensor(np.insert(tokens, 0, BOS, axis=1))), cache)[:, 1:]

    def _encode(self, sources: Ragged) -> Cache:
        tokens = self._tensor(sources.padded(PAD, end=EOS))
        lengths = self._tensor(sources.lengths + 1)
        x = (self.source_embedding or self.embedding)(tokens)
        cache = Cache(memory=self.encoder(x, Cache(lengths)), memory_lengths=lengths)
        self.decoder.init_cache(cache)
        return cache
