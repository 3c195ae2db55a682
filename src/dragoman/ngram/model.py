"""A back-off model as an automaton, whose state is one small number.

A state is the longest suffix of the history that can still change a probability, so two histories share a state
whenever the model cannot tell them apart. That is what lets a decoder recombine them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import load_arrays, require_form, require_indices, save_arrays
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array, inlined, kernel, mix, record
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.core.vocabulary import BOS, EOS, SPECIALS, UNK

NO_CONTEXT = 0
"""The state in which nothing is known of the history."""

_VACANT = -1
_ARC = record(state=np.int32, word=np.int32, log_probability=np.float32, next_state=np.int32)
# `followers` has a bit for each word that the state has an arc for. Most states have one or two, so most words
# back off without a look into the table of arcs, which would miss the cache.
_STATE = record(backoff=np.float32, shorter=np.int32, followers=np.uint32, length=np.int32)


@dataclass(frozen=True, eq=False)
class Ngrams:
    """A model as a list, with natural logs for each node of the trie. It must have UNK, BOS and EOS."""

    trie: Trie
    log_probabilities: Array
    backoffs: Array


class NgramModel(NamedTuple):
    unigrams: Array
    """An arc for each word. A word that the model lacks has the arc of UNK."""
    arcs: Array
    """The longer n-grams, in a hash table."""
    states: Array

    @classmethod
    def compile(cls, ngrams: Ngrams) -> Self:
        parents, words, offsets = ngrams.trie.parents, ngrams.trie.words, ngrams.trie.level_offsets()
        is_state = ngrams.backoffs != 0
        is_state[parents[1:]] = True
        nodes = np.flatnonzero(is_state)
        states = np.zeros(len(nodes), _STATE)
        states["backoff"], states["length"] = ngrams.backoffs[nodes], np.searchsorted(offsets, nodes, "right") - 1
        state_of = np.where(is_state, np.cumsum(is_state) - 1, _VACANT)

        listed = np.empty(len(parents) - 1, _ARC)
        listed["state"], listed["word"] = state_of[parents[1:]], words[1:]
        listed["log_probability"], listed["next_state"] = ngrams.log_probabilities[1:], state_of[1:]
        single, longer = np.split(listed, [offsets[2] - 1])
        single["next_state"] = np.maximum(single["next_state"], NO_CONTEXT)
        unigrams = np.repeat(single[single["word"] == UNK], single["word"].max() + 1)
        unigrams[single["word"]] = single
        model = cls(unigrams, np.full((len(longer) * 3 // 2 + 1, 4), _VACANT, np.int32).view(_ARC)[:, 0], states)
        _insert(model, longer)
        return model

    def ngrams(self) -> Ngrams:
        """The list that this was compiled from."""
        own_unigrams = self.unigrams[self.unigrams["word"] == np.arange(len(self.unigrams))]
        arcs = np.concatenate([own_unigrams, self.arcs[self.arcs["state"] != _VACANT]])
        arcs = arcs[np.lexsort((arcs["word"], arcs["state"]))]
        reached = self.states[arcs["next_state"]]
        is_state = reached["length"] > self.states["length"][arcs["state"]]
        node_of = np.concatenate([[0], np.flatnonzero(is_state) + 1])
        return Ngrams(
            Trie.of_levels([node_of[arcs["state"]] << 32 | arcs["word"]]),
            np.concatenate([[0], arcs["log_probability"]]),
            np.concatenate([[0], np.where(is_state, reached["backoff"], 0)]),
        )

    def bigrams(self) -> Array:
        """[bigrams, 2]: their words."""
        first_words = np.full(len(self.states), _VACANT)
        first_words[self.unigrams["next_state"]] = self.unigrams["word"]
        arcs = self.arcs[self.arcs["state"] != _VACANT]
        arcs = arcs[self.states["length"][arcs["state"]] == 1]
        return np.stack([first_words[arcs["state"]], arcs["word"]], axis=1)

    @property
    def order(self) -> int:
        return int(self.states[-1]["length"]) + 1

    def knows(self, words: Array) -> Array:
        return (self.unigrams["word"][np.where(words < len(self.unigrams), words, UNK)] == words) & (words != UNK)

    def score_words(self, sentences: Ragged) -> tuple[Array, Array]:
        """For each word and each sentence's end: the natural log of its probability, and the order that matched."""
        ended = sentences.closed(EOS, np.ones(len(sentences), bool))
        return self.score_each(np.full(len(sentences), first_state(self)), ended)[:2]

    def score_each(self, states: Array, phrases: Ragged) -> tuple[Array, Array, Array]:
        """As `score_words`, for the words of phrases that follow `states`; and the state after each phrase."""
        log_probabilities, orders = np.empty(len(phrases.values)), np.empty(len(phrases.values), np.int32)
        states = states.astype(np.int32)
        _score_each(self, states, phrases.values.astype(np.int32), phrases.offsets, log_probabilities, orders)
        return log_probabilities, orders, states

    def score_sentences(self, sentences: Ragged) -> Array:
        firsts = sentences.offsets[:-1] + np.arange(len(sentences))
        return np.add.reduceat(self.score_words(sentences)[0], firsts)

    def score_phrases(self, states: Array, phrases: Ragged) -> tuple[Array, Array]:
        """The log-probability of each phrase after its state, and the state after that."""
        totals, states = np.empty(len(phrases)), states.astype(np.int32)
        _score_phrases(self, states, phrases.values, phrases.offsets, totals)
        return totals, states

    def save(self, path: Path) -> None:
        save_arrays(path, {name: array.view(np.int32).reshape(-1, 4) for name, array in self._asdict().items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        with explain_damage(path):
            arrays = load_arrays(path)
            for name in cls._fields:
                require_form(arrays[name], np.int32, None, 4)
            kinds = zip(cls._fields, (_ARC, _ARC, _STATE), strict=True)
            unigrams, arcs, states = (arrays[name].reshape(-1).view(kind) for name, kind in kinds)
            used = arcs["state"] != _VACANT
            for indices in (unigrams["next_state"], arcs["next_state"][used], states["shorter"]):
                require_indices(indices, len(states))
            if len(unigrams) < SPECIALS or used.all() or (states["shorter"][1:] >= np.arange(1, len(states))).any():
                raise ValueError("a query might never end")
            return cls(unigrams, arcs, states)


@inlined
def first_state(model: NgramModel) -> int:
    return model.unigrams[BOS].next_state


@inlined
def query(model: NgramModel, state: int, word: int) -> tuple[float, int, int]:
    """The log-probability of `word` in `state`, the state after it, and the state whose n-gram matched."""
    unigram = model.unigrams[word if word < len(model.unigrams) else UNK]
    total = 0.0
    while state != NO_CONTEXT:
        context = model.states[state]
        if context.followers >> (unigram.word & 31) & 1:
            arc = model.arcs[_place(model.arcs, state, unigram.word)]
            if arc.state == state:
                return total + arc.log_probability, arc.next_state, state
        total += context.backoff
        state = context.shorter
    return total + unigram.log_probability, unigram.next_state, state


@inlined
def _place(arcs: Array, state: int, word: int) -> int:
    """Where the arc is, or else would go."""
    place = (mix(int(state) << 32, word) & 0x7FFFFFFF) * len(arcs) >> 31
    while arcs[place].state != _VACANT and (arcs[place].state != state or arcs[place].word != word):
        place = place + 1 if place + 1 < len(arcs) else 0
    return place


@kernel
def _insert(model: NgramModel, shortest_first: Array) -> None:
    for arc in shortest_first:
        context = model.states[arc.state]
        _, longest_suffix, _ = query(model, context.shorter, arc.word)
        if arc.next_state == _VACANT:
            arc.next_state = longest_suffix
        else:
            model.states[arc.next_state].shorter = longest_suffix
        context.followers |= 1 << int(arc.word & 31)
        model.arcs[_place(model.arcs, arc.state, arc.word)] = arc


@kernel
def _score_each(
    model: NgramModel, states: Array, words: Array, offsets: Array, log_probabilities: Array, orders: Array
) -> None:
    for phrase in range(len(states)):
        for at in range(offsets[phrase], offsets[phrase + 1]):
            log_probabilities[at], states[phrase], matched = query(model, states[phrase], words[at])
            orders[at] = model.states[matched].length + 1


@kernel
def _score_phrases(model: NgramModel, states: Array, words: Array, offsets: Array, totals: Array) -> None:
    for phrase in range(len(states)):
        totals[phrase] = 0
        for word in words[offsets[phrase] : offsets[phrase + 1]]:
            log_probability, states[phrase], _ = query(model, states[phrase], word)
            totals[phrase] += log_probability
