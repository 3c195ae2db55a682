"""A translation network: any stack of mixers as the encoder, and any causal one as the decoder."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.nn.beams import Beams
from dragoman.nn.embedding import Embedding
from dragoman.nn.loss import label_log_probabilities, smoothed_cross_entropy
from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.plain_beams import PlainBeams
from dragoman.nn.static_beams import StaticBeams


class EncoderDecoder(nn.Module):
    """A `Scorer` for search, and a `Network` for the trainer.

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
    ) -> None:
        """`replayable` says that the mixers' steps can be recorded: see `Mixer`."""
        super().__init__()
        self.replayable = replayable
        self.embedding, self.encoder, self.decoder = embedding, encoder, decoder
        self.target_tokens, self.source_embedding, self.output_table = target_tokens, source_embedding, output_table
        self.register_buffer("output_bias", output_bias)

    def forward(self, *columns: Ragged) -> tuple[Tensor, Tensor]:
        """The states [tokens, width] that predict each target token and EOS, and those labels [tokens].

        Between the sources and the targets, a column may give each pair a `start_id` of its own.
        """
        sources, *starts, targets = columns
        labels = targets.padded(PAD, end=EOS)  # [sentences, time]
        states = self._read(labels, self._encode(sources), starts[0].values if starts else None)
        real = np.flatnonzero(labels != PAD)
        return states.flatten(0, 1).index_select(0, self._tensor(real)), self._tensor(labels.ravel()[real])

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight[: self.target_tokens] if self.output_table is None else self.output_table

    @property
    def tables(self) -> list[nn.Parameter]:
        """The weights that have a row for each token."""
        source = self.source_embedding.weight if self.source_embedding else None
        return [table for table in (self.embedding.weight, source, self.output_table) if table is not None]

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return smoothed_cross_entropy(states, self.output_weight, labels, smoothing, self.output_bias)

    def judge(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return label_log_probabilities(states, self.output_weight, labels, self.output_bias)

    def start(self, sources: Ragged) -> Cache:
        cache = self._encode(sources)
        cache.beams = self._beams(len(sources))
        return cache

    def step(self, state: Cache, tokens: Tensor) -> Tensor:
        assert state.beams
        if not state.beams.length and self.start_id != BOS:
            tokens = torch.full_like(tokens, self.start_id)
        x = self.embedding(tokens, state.beams.length)  # [sentences, hypotheses, width]
        return state.beams.step(lambda x: self._predict(self.decoder(x, state), state), x)

    def select(self, state: Cache, sentences: Ints, parents: Ints) -> None:
        assert state.beams
        state.beams.select(sentences, parents)

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return torch.segment_reduce(self.force_each(sources, targets), "sum", lengths=self._tensor(targets.lengths + 1))

    def force_each(self, sources: Ragged, targets: Ragged) -> Tensor:
        """[tokens]: the log-probability of each target token and of each EOS."""
        return self._score_labels(*self(sources, targets))

    def attention(self, sources: Ragged, targets: Ragged) -> Tensor:
        """[sentences, target time, source time]: where each token is predicted from. Both sides end in EOS."""
        cache = self._encode(sources)
        cache.attention = []
        self._read(targets.padded(PAD, end=EOS), cache)
        return cache.attention[-1]()

    def _read(self, labels: Ints, cache: Cache, starts: Ints | None = None) -> Tensor:
        tokens = np.insert(labels[:, :-1], 0, self.start_id if starts is None else starts, axis=1)
        return self._decode(self.embedding(self._tensor(tokens)), cache)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    # The tuned CPU path has its own form of these.

    def _encode(self, sources: Ragged) -> Cache:
        tokens, lengths = self._tensor(sources.padded(PAD, end=EOS)), self._tensor(sources.lengths + 1)
        x = (self.source_embedding or self.embedding)(tokens)
        cache = Cache(memory=self.encoder(x, Cache(lengths)), memory_lengths=lengths)
        self.decoder.begin(cache)
        return cache

    def _beams(self, sentences: int) -> Beams:
        return StaticBeams(sentences) if self.replayable else PlainBeams(sentences)

    def _decode(self, x: Tensor, cache: Cache) -> Tensor:
        return self.decoder(x, cache)

    def _predict(self, states: Tensor, cache: Cache) -> Tensor:
        return F.linear(states, self.output_weight, self.output_bias).log_softmax(dim=-1)

    def _score_labels(self, states: Tensor, labels: Tensor) -> Tensor:
        return self.judge(states, labels)[0]
