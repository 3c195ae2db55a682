"""Shallow fusion (Gulcehre et al. 2015): language models as scorers of a translator's tokens.

A placeholder stands for text that is unknown here, and every translation has it. So it costs nothing, and the
language model reads it as UNK.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, UNK
from dragoman.ngram.model import NgramModel
from dragoman.search.log_linear import force_by_steps

# The first nodes of the trie of subwords.
_ROOT = 0  # between words
_WITHIN_OOV = 1  # within a word that the model lacks
_FIRST_NODE = 2

# The first rows of the table of words.
_OOV_WORD = 0
_EOS_WORD = 1
_FIRST_WORD = 2


class RenumberedScorer:
    """An adapter for a scorer that has the translator's tokens under other `ids` [tokens]."""

    def __init__(self, scorer: Scorer[Any], ids: Tensor, placeholder_ids: range) -> None:
        self._scorer = scorer
        self._ids = ids
        self._placeholders = slice(placeholder_ids.start, placeholder_ids.stop)
        self.start = scorer.start
        self.select = scorer.select

    def step(self, state: Any, tokens: Tensor) -> Tensor:
        scores = self._scorer.step(state, self._ids[tokens]).index_select(2, self._ids)
        scores[:, :, self._placeholders] = 0
        return scores

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self._ids.device)


@dataclass
class NgramState:
    """The state of an `NgramScorer`. Both arrays are [sentences, hypotheses]."""

    lm_states: Ints
    trie_nodes: Ints
    """How far the current word has come."""


class NgramScorer:
    """An n-gram model of words as a scorer of subwords. A word's last token bears its score, and the rest are free."""

    def __init__(
        self,
        model: NgramModel,
        spellings: Mapping[tuple[int, ...], Sequence[int]],
        vocabulary_size: int,
        inner_ids: Collection[int],
        placeholder_ids: range,
        device: torch.device,
    ) -> None:
        """`spellings` gives the tokens of each of the model's words, or of a run that the translator takes for one.

        `inner_ids` are the tokens that do not end a word.
        """
        self._model = model
        self._device = device
        self._inner_ids = set(inner_ids)
        self._bears_score = np.ones(vocabulary_size, np.float32)
        self._bears_score[[token for token in (*inner_ids, *placeholder_ids) if token < vocabulary_size]] = 0
        self._words = Ragged.from_rows([(UNK,), (EOS,), *spellings])
        # An edge of the trie is (node, token). It leads to another node, or ends a word.
        self._children: dict[tuple[int, int], int] = {}
        self._word_by_edge: dict[tuple[int, int], int] = {(_ROOT, EOS): _EOS_WORD}
        for word, (*prefix, last_token) in enumerate(spellings.values(), _FIRST_WORD):
            node = _ROOT
            for token in prefix:
                node = self._children.setdefault((node, token), _FIRST_NODE + len(self._children))
            self._word_by_edge[node, last_token] = word
        final_edges = np.array(sorted((*edge, word) for edge, word in self._word_by_edge.items()))
        node_count = _FIRST_NODE + len(self._children)
        offsets = np.searchsorted(final_edges[:, 0], np.arange(node_count + 1))
        self._completions = Ragged(final_edges[:, 1:], offsets)  # for each node, rows of (token, word)

    def start(self, sources: Ragged) -> NgramState:
        shape = (len(sources), 1)
        return NgramState(np.full(shape, self._model.unigrams[BOS]["next_state"]), np.full(shape, _ROOT))

    def step(self, state: NgramState, tokens: Tensor) -> Tensor:
        edges = list(zip(state.trie_nodes.ravel().tolist(), tokens.ravel().tolist(), strict=True))
        nodes = np.array(
            [self._children.get(edge, _WITHIN_OOV) if edge[1] in self._inner_ids else _ROOT for edge in edges]
        )
        words = np.array([self._word_by_edge.get(edge, _OOV_WORD) for edge in edges])
        _, states_after_word = self._score_words(state.lm_states.ravel(), words)
        ends_word = (nodes == _ROOT) & (tokens.cpu().numpy().ravel() != BOS)
        lm_states = np.where(ends_word, states_after_word, state.lm_states.ravel())
        state.lm_states = lm_states.reshape(tokens.shape)
        state.trie_nodes = nodes.reshape(tokens.shape)

        oov_scores, _ = self._score_words(lm_states, np.full(len(edges), _OOV_WORD))
        scores = oov_scores.astype(np.float32)[:, None] * self._bears_score  # [sentences * hypotheses, vocabulary]
        completions = self._completions.take(nodes)
        word_scores, _ = self._score_words(lm_states[completions.rows], completions.values[:, 1])
        scores[completions.rows, completions.values[:, 0]] = word_scores
        return torch.from_numpy(scores).unflatten(0, tokens.shape).to(self._device)

    def select(self, state: NgramState, sentences: Ints, parents: Ints) -> None:
        state.lm_states = state.lm_states[sentences[:, None], parents]
        state.trie_nodes = state.trie_nodes[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self._device)

    def _score_words(self, lm_states: Ints, words: Ints) -> tuple[np.ndarray, Ints]:
        """Return the log-probability of each word after its state, and the states that follow."""
        return self._model.score_phrases(lm_states, self._words.take(words))
