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
from dragoman.nn.mixers.cells import RecurrentSettings
from dragoman.nn.mixers.recurrent import Bidirectional, RecurrentStack
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.runtime.hardware import Hardware
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import Task, count_workers, fit

Sentences = Sequence[Sequence[str]]

_WIDTH, _LAYERS, _DROPOUT, _CLUE_DROPOUT = 256, 2, 0.4, 0.2
_END = ""  # the trainer expects a label for the end of each row
_LEAST_SHARE = 1e-4  # of the best tag's probability, for another to reach the parser


def clues(word: str) -> list[str]:
    """Of which some are known even if the word is not."""
    lower, shape = word.lower(), re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", word)))
    ends = [f"-{size}:{lower[-size:]}" for size in (1, 2, 3, 4)]
    return [f"word:{lower}", f"shape:{shape}", f"start:{lower[:4]}", *ends]


class Tagger(nn.Module):
    def __init__(self, sentences: Sentences, tags: Sentences) -> None:
        super().__init__()
        self.clues = Vocabulary(
            sorted({clue for words in sentences for word in [*words, _END] for clue in clues(word)})
        )
        self.tags, cells = Vocabulary(sorted({tag for own in tags for tag in own})), RecurrentSettings()
        self.embedding = Embedding(len(self.clues), _WIDTH, 0.0, _CLUE_DROPOUT, positions=False)
        self.encoder = RecurrentStack([Bidirectional(_WIDTH, cells) for _ in range(_LAYERS)], _WIDTH, _DROPOUT, cells)
        self.output = Embedding(len(self.tags), _WIDTH, 0.0)

    def encode(self, sentences: Sentences) -> Ragged:
        """A row has all the clues of one word after another."""
        return Ragged.from_rows(
            [self.clues.encode(clue for word in [*own, _END] for clue in clues(word)) for own in sentences]
        )

    def states(self, sentences: Ragged) -> Tensor:
        """[words, width]"""
        ids, each = torch.from_numpy(sentences.padded(PAD)), len(clues(""))
        x = (self.embedding(ids) * (ids >= SPECIALS)[:, :, None]).unflatten(1, (-1, each)).sum(2) / each**0.5
        return self.encoder(x, Cache(lengths=torch.from_numpy(sentences.lengths // each)))[ids[:, ::each] != PAD]

    def forward(self, sentences: Ragged, tags: Ragged) -> tuple[Tensor, Tensor]:
        return self.states(sentences), torch.from_numpy(tags.joined(EOS)).long()

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return smoothed_cross_entropy(states, self.output.weight, labels, smoothing)

    def judge(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return label_log_probabilities(states, self.output.weight, labels)

    def learn(
        self, training: tuple[Sentences, Sentences], dev: tuple[Sentences, Sentences], folder: Path, budget: Budget
    ) -> None:
        """Or go on from the checkpoint in `folder`. If that training is over, only read its weights."""
        examples, held_out = (
            (self.encode(sentences), Ragged.from_rows(list(map(self.tags.encode, tags))))
            for sentences, tags in (training, dev)
        )
        weights, threads = folder / "weights.safetensors", Hardware.choose(None).threads
        workers = count_workers(torch.device("cpu"), threads)
        # A batch's size counts the clues as well as the words.
        settings = TrainingSettings(
            batch_tokens=4000, micro_batches=workers, embedding_learning_rate=0.01, label_smoothing=0.02
        )
        task = Task(self, lambda *_: examples, held_out, partial(save_tensors, weights), folder)
        fit(task, settings, budget, seed=1, threads=threads)
        load_tensors(weights, self.eval().state_dict())

    @torch.no_grad()
    def choices(self, words: Sequence[str]) -> list[dict[str, float]]:
        """For each word, its likely tags and their log-probabilities, the best first."""
        logits = self.states(self.encode([words]))[:-1] @ self.output.weight[SPECIALS:].T
        scores, tags = (own.tolist() for own in logits.log_softmax(1).sort(descending=True))
        return [
            {
                self.tags.tokens[tag]: score
                for tag, score in zip(*row, strict=True)
                if score > row[1][0] + math.log(_LEAST_SHARE)
            }
            for row in zip(tags, scores, strict=True)
        ]
