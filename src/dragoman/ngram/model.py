"""A back-off n-gram language model as an automaton, whose state is one small number.

A state is the longest suffix of the history that can still change a probability, so two histories share a state
whenever the model cannot tell them apart. That is what allows hypothesis recombination in a decoder.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import load_arrays, require_dtype_and_shape, require_indices, save_arrays
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array, hash_combine, inlined, kernel, record
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.core.vocabulary import BOS, EOS, SPECIALS, UNK

NO_CONTEXT = 0
"""The state in which nothing is known of the history."""

_EMPTY = -1
_ARC = record(state=np.int32, word=np.int32, log_probability=np.float32, next_state=np.int32)
# `word_filter` is a Bloom filter of the words that the state has an arc for. Most states have one or two, so most
# words back off without a look into the table of arcs, which would miss the cache.
_STATE = record(backoff=np.float32, backoff_state=np.int32, word_filter=np.uint32, length=np.int32)


@dataclass(frozen=True, eq=False)
class Ngrams:
    """This is a model as ARPA lists it, with natural logs for each node of the trie. It must have UNK, BOS and EOS."""

    trie: Trie
    log_probabilities: Array
    backoffs: Array


class NgramModel(NamedTuple):
    """An n-gram model is compiled for fast queries, with an arc from a context's state for each n-gram."""

    unigrams: Array
    """An arc for each word. A word that the model lacks has the arc of UNK."""
    arcs: Array
    """The longer n-grams, in a hash table."""
    states: Array

    @classmethod
    def compile(cls, ngrams: Ngrams) -> Self:
        """Build the automaton of a list of n-grams."""
        parents = ngrams.trie.parents
        offsets = ngrams.trie.level_offsets()
        is_state = ngrams.backoffs != 0
        is_state[parents[1:]] = True
        state_nodes = np.flatnonzero(is_state)
        states = np.zeros(len(state_nodes), _STATE)
        states["backoff"] = ngrams.backoffs[state_nodes]
        states["length"] = np.searchsorted(offsets, state_nodes, "right") - 1
        state_of = np.where(is_state, np.cumsum(is_state) - 1, _EMPTY)

        arcs = np.empty(len(parents) - 1, _ARC)
        arcs["state"] = state_of[parents[1:]]
        arcs["word"] = ngrams.trie.words[1:]
        arcs["log_probability"] = ngrams.log_probabilities[1:]
        arcs["next_state"] = state_of[1:]
        unigram_arcs, longer_arcs = np.split(arcs, [offsets[2] - 1])
        unigram_arcs["next_state"] = np.maximum(unigram_arcs["next_state"], NO_CONTEXT)
        unigrams = np.repeat(unigram_arcs[unigram_arcs["word"] == UNK], unigram_arcs["word"].max() + 1)
        unigrams[unigram_arcs["word"]] = unigram_arcs
        hash_table = np.full((len(longer_arcs) * 3 // 2 + 1, 4), _EMPTY, np.int32).view(_ARC)[:, 0]
        model = cls(unigrams, hash_table, states)
        _insert_arcs(model, longer_arcs)
        return model

    def ngrams(self) -> Ngrams:
        """Return the list of n-grams that this model was compiled from."""
        listed_unigrams = self.unigrams[self.unigrams["word"] == np.arange(len(self.unigrams))]
        arcs = np.concatenate([listed_unigrams, self.arcs[self.arcs["state"] != _EMPTY]])
        arcs = arcs[np.lexsort((arcs["word"], arcs["state"]))]
        next_states = self.states[arcs["next_state"]]
        is_state = next_states["length"] > self.states["length"][arcs["state"]]
        node_of = np.concatenate([[0], np.flatnonzero(is_state) + 1])
        return Ngrams(
            Trie.from_levels([node_of[arcs["state"]] << 32 | arcs["word"]]),
            np.concatenate([[0], arcs["log_probability"]]),
            np.concatenate([[0], np.where(is_state, next_states["backoff"], 0)]),
        )

    def bigrams(self) -> Array:
        """Return the words of all the model's bigrams: [bigrams, 2]."""
        first_words = np.full(len(self.states), _EMPTY)
        first_words[self.unigrams["next_state"]] = self.unigrams["word"]
        arcs = self.arcs[self.arcs["state"] != _EMPTY]
        arcs = arcs[self.states["length"][arcs["state"]] == 1]
        return np.stack([first_words[arcs["state"]], arcs["word"]], axis=1)

    @property
    def order(self) -> int:
        """The length of the model's longest n-grams."""
        return int(self.states[-1]["length"]) + 1

    def in_vocabulary(self, words: Array) -> Array:
        """Tell for each of `words` whether it is in the model's vocabulary, and so is no OOV."""
        unigram_words = self.unigrams["word"][np.where(words < len(self.unigrams), words, UNK)]
        return (unigram_words == words) & (words != UNK)

    def score_words(self, sentences: Ragged) -> tuple[Array, Array]:
        """Return the log-probability of each word and each sentence's end, and the order of the n-gram that matched."""
        ended = sentences.terminated(EOS, np.ones(len(sentences), bool))
        return self.score_phrase_words(np.full(len(sentences), begin_sentence_state(self)), ended)[:2]

    def score_phrase_words(self, states: Array, phrases: Ragged) -> tuple[Array, Array, Array]:
        """Score each word of `phrases`, which follow `states`.

        Return each word's log-probability, the order of the n-gram that matched, and the state after each phrase.
        """
        log_probabilities = np.empty(len(phrases.values))
        orders = np.empty(len(phrases.values), np.int32)
        states = states.astype(np.int32)
        _score_phrase_words(self, states, phrases.values.astype(np.int32), phrases.offsets, log_probabilities, orders)
        return log_probabilities, orders, states

    def score_sentences(self, sentences: Ragged) -> Array:
        """Return the log-probability of each sentence, its end included."""
        log_probabilities, _ = self.score_words(sentences)
        return np.add.reduceat(log_probabilities, sentences.offsets[:-1] + np.arange(len(sentences)))

    def score_phrases(self, states: Array, phrases: Ragged) -> tuple[Array, Array]:
        """Return the log-probability of each phrase after its state, and the state after that."""
        totals = np.empty(len(phrases))
        states = states.astype(np.int32)
        _score_phrases(self, states, phrases.values, phrases.offsets, totals)
        return totals, states

    def save(self, path: Path) -> None:
        """Write the model's arrays to a safetensors file, under the names of their fields."""
        save_arrays(path, {name: array.view(np.int32).reshape(-1, 4) for name, array in self._asdict().items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model that `save` wrote, and check that no query can leave its arrays or loop for ever."""
        with explain_damage(path):
            arrays = load_arrays(path)
            for name in cls._fields:
                require_dtype_and_shape(arrays[name], np.int32, None, 4)
            dtypes = zip(cls._fields, (_ARC, _ARC, _STATE), strict=True)
            unigrams, arcs, states = (arrays[name].reshape(-1).view(dtype) for name, dtype in dtypes)
            is_used = arcs["state"] != _EMPTY
            for indices in (unigrams["next_state"], arcs["next_state"][is_used], states["backoff_state"]):
                require_indices(indices, len(states))
            may_cycle = (states["backoff_state"][1:] >= np.arange(1, len(states))).any()
            if len(unigrams) < SPECIALS or is_used.all() or may_cycle:
                raise ValueError("a query might never end")
            return cls(unigrams, arcs, states)


@inlined
def begin_sentence_state(model: NgramModel) -> int:
    """Return the state at the beginning of a sentence."""
    return model.unigrams[BOS].next_state


@inlined
def query(model: NgramModel, state: int, word: int) -> tuple[float, int, int]:
    """Return the log-probability of `word` in `state`, the state after it, and the state whose n-gram matched."""
    unigram = model.unigrams[word if word < len(model.unigrams) else UNK]
    total = 0.0
    while state != NO_CONTEXT:
        context = model.states[state]
        if context.word_filter >> (unigram.word & 31) & 1:
            arc = model.arcs[_find_arc(model.arcs, state, unigram.word)]
            if arc.state == state:
                return total + arc.log_probability, arc.next_state, state
        total += context.backoff
        state = context.backoff_state
    return total + unigram.log_probability, unigram.next_state, state


@inlined
def _find_arc(arcs: Array, state: int, word: int) -> int:
    """Return the slot of the hash table where the arc is, or would go, by linear probing."""
    slot = (hash_combine(int(state) << 32, word) & 0x7FFFFFFF) * len(arcs) >> 31
    while arcs[slot].state != _EMPTY and (arcs[slot].state != state or arcs[slot].word != word):
        slot = slot + 1 if slot + 1 < len(arcs) else 0
    return slot


@kernel
def _insert_arcs(model: NgramModel, shortest_first: Array) -> None:
    """Put arcs in the hash table, and link each to the longest suffix of its n-gram that is a state."""
    for arc in shortest_first:
        context = model.states[arc.state]
        _, longest_suffix, _ = query(model, context.backoff_state, arc.word)
        if arc.next_state == _EMPTY:
            arc.next_state = longest_suffix
        else:
            model.states[arc.next_state].backoff_state = longest_suffix
        context.word_filter |= 1 << int(arc.word & 31)
        model.arcs[_find_arc(model.arcs, arc.state, arc.word)] = arc


@kernel
def _score_phrase_words(
    model: NgramModel, states: Array, words: Array, offsets: Array, log_probabilities: Array, orders: Array
) -> None:
    for phrase in range(len(states)):
        for position in range(offsets[phrase], offsets[phrase + 1]):
            log_probabilities[position], states[phrase], matched = query(model, states[phrase], words[position])
            orders[position] = model.states[matched].length + 1


@kernel
def _score_phrases(model: NgramModel, states: Array, words: Array, offsets: Array, totals: Array) -> None:
    for phrase in range(len(states)):
        totals[phrase] = 0
        for word in words[offsets[phrase] : offsets[phrase + 1]]:
            log_probability, states[phrase], _ = query(model, states[phrase], word)
            totals[phrase] += log_probability
