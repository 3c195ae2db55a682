"""A supertagger: the toolkit's recurrent layers over each word's spelling, trained by its trainer."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from dragoman.core.budget import Budget
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS, PAD, SPECIALS, Vocabulary
from dragoman.nn.embedding import Embedding
from dragoman.nn.loss import label_log_probabilities, smoothed_cross_entropy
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
_BETA = 1e-4  # the share of the best tag's probability that another needs to reach the parser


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


class Tagger(nn.Module):
    """A bidirectional recurrent tagger. It has the methods of the trainer's `Network`."""

    def __init__(self, sentences: Sentences, tags: Sentences) -> None:
        super().__init__()
        self.features = Vocabulary(sorted({feature for words in sentences for feature in sentence_features(words)}))
        self.tags = Vocabulary(sorted({tag for row in tags for tag in row}))
        cells = RecurrentSettings()
        self.embedding = Embedding(len(self.features), _WIDTH, 0.0, _FEATURE_DROPOUT, positions=False)
        self.encoder = RecurrentStack([Bidirectional(_WIDTH, cells) for _ in range(_LAYERS)], _WIDTH, _DROPOUT, cells)
        self.output = Embedding(len(self.tags), _WIDTH, 0.0)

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
        return smoothed_cross_entropy(states, self.output.weight, labels, smoothing)

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return label_log_probabilities(states, self.output.weight, labels)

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
    def score_tags(self, words: Sequence[str]) -> list[dict[str, float]]:
        """Return each word's likely tags with their log-probabilities, the best first."""
        logits = self.states(self.encode([words]))[:-1] @ self.output.weight[SPECIALS:].T
        ranked = logits.log_softmax(1).sort(descending=True)
        tag_scores = []
        for tags, scores in zip(ranked.indices.tolist(), ranked.values.tolist(), strict=True):
            threshold = scores[0] + math.log(_BETA)
            scored_tags = zip(tags, scores, strict=True)
            tag_scores.append({self.tags.tokens[tag]: score for tag, score in scored_tags if score > threshold})
        return tag_scores
