"""A supertagger: a CRF on the toolkit's recurrent layers over each word's spelling, trained by its trainer."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS, PAD, SPECIALS, Vocabulary
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixer import Cache
from dragoman.nn.mixers.recurrent import Bidirectional, RecurrentStack
from dragoman.nn.settings import RecurrentSettings
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.runtime.hardware import Hardware
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask, count_worker_threads, fit

Sentences = Sequence[Sequence[str]]

_WIDTH = 256
_LAYERS = 2
_DROPOUT = 0.4
_FEATURE_DROPOUT = 0.2
_END = ""  # the trainer expects a label for the end of each row
_SENTENCES_PER_BATCH = 200


def word_features(word: str) -> list[str]:
    """Return a word's form, shape, prefix and suffixes, of which some are known even if the word is OOV."""
    lower = word.lower()
    shape = re.sub("[A-Z]+", "A", word)
    shape = re.sub("[a-z]+", "a", shape)
    shape = re.sub(r"\d+", "0", shape)
    suffixes = [f"-{size}:{lower[-size:]}" for size in (1, 2, 3, 4)]
    return [f"word:{lower}", f"shape:{shape}", f"start:{lower[:4]}", *suffixes]


_FEATURES_PER_WORD = len(word_features(_END))


def sentence_features(words: Sequence[str]) -> list[str]:
    """Return all the features of one word after another, and then those of the sentence's end."""
    return [feature for word in [*words, _END] for feature in word_features(word)]


def log_partition(emissions: Tensor, transitions: Tensor, is_word: Tensor) -> Tensor:
    """Return the log of the sum over all tag sequences, by the forward algorithm.

    `emissions` is [sentences, time, tags], `transitions` [previous tags, tags], and `is_word` [sentences, time].
    """
    factors = transitions.exp()
    forward = emissions[:, 0]
    for time in range(1, emissions.shape[1]):
        shift = forward.detach().amax(1, keepdim=True)
        extended = ((forward - shift).exp() @ factors).log() + shift + emissions[:, time]
        forward = torch.where(is_word[:, time, None], extended, forward)
    return forward.logsumexp(1)


def softmax_margin(emissions: Tensor, transitions: Tensor, tags: Tensor, is_word: Tensor, cost: float) -> Tensor:
    """Return the summed loss of `tags` [sentences, time], if each wrong tag has this `cost`. At zero it is the NLL."""
    costs = torch.full_like(emissions, cost).scatter_(2, tags[:, :, None], 0)
    gold = emissions.gather(2, tags[:, :, None])[is_word].sum()
    gold = gold + transitions[tags[:, :-1], tags[:, 1:]][is_word[:, 1:]].sum()
    return log_partition(emissions + costs, transitions, is_word).sum() - gold


class TagScores(NamedTuple):
    """What the tagger says of a sentence. Both fields are [words, tags]."""

    emissions: Array
    marginals: Array


class Tagger(nn.Module):
    """A bidirectional recurrent tagger. It has the methods of the trainer's `Network`."""

    def __init__(self, sentences: Sentences, tags: Sentences, cost: float) -> None:
        """`cost` is that of a wrong tag in softmax-margin training."""
        super().__init__()
        self.cost = cost
        self.features = Vocabulary(sorted({feature for words in sentences for feature in sentence_features(words)}))
        self.tags = Vocabulary(sorted({tag for row in tags for tag in row}))
        cells = RecurrentSettings()
        self.embedding = Embedding(len(self.features), _WIDTH, 0.0, _FEATURE_DROPOUT, positions=False)
        self.encoder = RecurrentStack([Bidirectional(_WIDTH, cells) for _ in range(_LAYERS)], _WIDTH, _DROPOUT, cells)
        self.output = Embedding(len(self.tags), _WIDTH, 0.0)
        self.transitions = nn.Parameter(torch.zeros(len(self.tags), len(self.tags)))

    def encode(self, sentences: Sentences) -> Ragged:
        """Return a row of feature ids for each sentence."""
        return Ragged.from_rows([self.features.encode(sentence_features(words)) for words in sentences])

    def states(self, sentences: Ragged) -> Tensor:
        """Return the encoder's output for all words of the encoded sentences, as [words, width]."""
        ids = torch.from_numpy(sentences.padded(PAD))  # [batch, length * features]
        embedded = self.embedding(ids) * (ids >= SPECIALS)[:, :, None]
        words = embedded.unflatten(1, (-1, _FEATURES_PER_WORD)).sum(2) / _FEATURES_PER_WORD**0.5
        lengths = torch.from_numpy(sentences.lengths // _FEATURES_PER_WORD)
        is_word = ids[:, ::_FEATURES_PER_WORD] != PAD
        return self.encoder(words, Cache(lengths=lengths))[is_word]

    def forward(self, sentences: Ragged, tags: Ragged) -> tuple[Tensor, Tensor]:
        return self.states(sentences), torch.from_numpy(tags.to_stream(EOS)).long()

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        emissions, is_word = self._emissions(states, labels == EOS)
        tags = torch.zeros_like(is_word, dtype=torch.long).masked_scatter_(is_word, labels[labels != EOS])
        loss = softmax_margin(emissions, self.transitions, tags, is_word, self.cost)
        return (1 - smoothing) * loss - smoothing * emissions[is_word].log_softmax(1).mean(1).sum()

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        emissions, is_word = self._emissions(states, labels == EOS)
        marginals = self._marginals(emissions, is_word)[is_word]
        is_end = labels == EOS
        tags = labels[~is_end]
        log_probabilities = marginals.gather(1, tags[:, None])[:, 0].clamp(min=1e-9).log()
        # The end of a sentence is given, so it is certain and right.
        return (
            torch.zeros(len(labels)).masked_scatter_(~is_end, log_probabilities),
            is_end.masked_scatter(~is_end, marginals.argmax(1) == tags),
        )

    def learn(
        self, training: tuple[Sentences, Sentences], dev: tuple[Sentences, Sentences], folder: Path, budget: Budget
    ) -> None:
        """Train, or resume from the checkpoint in `folder`. If that training is over, only read its weights."""
        examples, held_out = (
            (self.encode(sentences), Ragged.from_rows(list(map(self.tags.encode, tags))))
            for sentences, tags in (training, dev)
        )
        weights = folder / "weights.safetensors"
        threads = Hardware.choose(None).threads
        workers = count_worker_threads(torch.device("cpu"), threads)
        # A batch's size counts every feature of every word.
        settings = TrainingSettings(
            batch_tokens=4000, micro_batches=workers, embedding_learning_rate=0.01, label_smoothing=0.02
        )
        task = TrainingTask(self, lambda *_: examples, held_out, partial(save_tensors, weights), folder)
        fit(task, settings, budget, seed=1, threads=threads)
        load_tensors(weights, self.eval().state_dict())

    @torch.no_grad()
    def score_tags(self, sentences: Sentences) -> list[TagScores]:
        """Score every tag of every word. In training mode dropout makes the scores as unsure as those of new text."""
        scores = []
        for start in range(0, len(sentences), _SENTENCES_PER_BATCH):
            batch = sentences[start : start + _SENTENCES_PER_BATCH]
            is_end = torch.tensor([word == _END for words in batch for word in [*words, _END]])
            emissions, is_word = self._emissions(self.states(self.encode(batch)), is_end)
            for words, *arrays in zip(batch, emissions, self._marginals(emissions, is_word), strict=True):
                scores.append(TagScores(*(array[: len(words)].numpy().copy() for array in arrays)))
        return scores

    def _emissions(self, states: Tensor, is_end: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores [sentences, time, tags] of the states before each end, and which are no padding."""
        lengths = torch.diff(is_end.nonzero()[:, 0], prepend=torch.tensor([-1])) - 1
        is_word = torch.arange(int(lengths.max())) < lengths[:, None]
        logits = states[~is_end] @ self.output.weight.T
        return logits.new_zeros(*is_word.shape, len(self.tags)).index_put((is_word,), logits), is_word

    def _marginals(self, emissions: Tensor, is_word: Tensor) -> Tensor:
        """They are the gradient of the log partition function, so the backward algorithm comes for free."""
        with torch.enable_grad():
            emissions = emissions.detach().requires_grad_()
            return torch.autograd.grad(log_partition(emissions, self.transitions, is_word).sum(), emissions)[0]
