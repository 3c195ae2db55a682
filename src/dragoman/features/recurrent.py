"""A recurrent network as a feature of the phrase decoder (Auli and Gao 2014).

Hypothesis recombination ignores the network, and the winner keeps its hidden state. A feature state stands for a
history of events. The network steps only when something follows a history, and once for all that does, so the many
hypotheses that fall out of the beam cost no step.
"""

from dataclasses import dataclass

import numpy as np

from dragoman.core.kernels import Array, hash_rows
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.features.events import EventEncoder, TokenMap, affiliations
from dragoman.features.inference import InferenceNetwork, RnnNodes
from dragoman.features.key_index import KeyIndex, ensure_capacity
from dragoman.ngram.model import NO_CONTEXT, NgramModel, begin_sentence_state
from dragoman.phrase.features import Extended, Phrases

# The first two states, and the first two nodes. Future costs are estimated from the reset state.
_SENTENCE_START, _RESET = range(2)
_INITIAL_NODES_PER_WORD = 64


class _HistoryCache:
    """The histories of a batch of sentences, as a prefix tree whose states and nodes alternate.

    A state is a parent node and an event that the node has scored. A node is the network's hidden state after it has
    read a state's event, together with a row of the source input.
    """

    def __init__(self, network: InferenceNetwork, bag_size: int, sources: Ragged, source_inputs: Array | None) -> None:
        self.sources = sources
        self._network = network
        self._source_inputs = source_inputs
        self._node_index = KeyIndex(first_id=2)
        capacity = _INITIAL_NODES_PER_WORD * len(sources.values) + 3
        self._nodes = RnnNodes(*(ensure_capacity(array, capacity, 2) for array in network.initial_nodes))
        self._state_index = KeyIndex(first_id=2)
        self._parents = np.array([_SENTENCE_START, _RESET])
        self._events = np.zeros((2, bag_size), np.int64)
        self._events[_SENTENCE_START, 0] = BOS
        self._scores = np.zeros(2, np.float32)

    def extend(self, states: Array, events: Ragged, source_rows: Array) -> tuple[Array, Array]:
        """Append each row of `events` to its state. Return the score of each event, and the state after each row."""
        states = states.copy()
        event_states = np.empty(len(source_rows), np.int64)
        first_new = self._state_index.next_id
        active = np.arange(len(states))
        lengths = events.lengths
        for step in range(lengths.max(initial=0)):
            active = active[lengths[active] > step]
            indices = events.offsets[active] + step
            nodes = self._nodes_after(states[active], source_rows[indices])
            next_states = self._states_after(nodes, events.values[indices])
            states[active] = next_states
            event_states[indices] = next_states

        new = slice(first_new, self._state_index.next_id)
        rows, columns = np.nonzero(self._events[new] != PAD)
        token_scores = self._network.score(self._nodes, self._parents[new][rows], self._events[new][rows, columns])
        self._scores = ensure_capacity(self._scores, new.stop, first_new)
        self._scores[new] = np.bincount(rows, token_scores)
        return self._scores[event_states], states

    def _nodes_after(self, states: Array, source_rows: Array) -> Array:
        """Return the node after each state, and step the network for those that are not cached."""
        first_new = self._node_index.next_id
        nodes, new = self._node_index.add(states << 32 | source_rows)
        self._nodes = RnnNodes(*(ensure_capacity(array, first_new + len(new), first_new) for array in self._nodes))
        parents = self._parents[states[new]]
        events = self._events[states[new]]
        self._network.step(self._nodes, parents, events, self._source_inputs, source_rows[new], first_new)
        return nodes

    def _states_after(self, nodes: Array, events: Array) -> Array:
        """Return the state of each node and event, and record those that are new."""
        first_new = self._state_index.next_id
        states, new = self._state_index.add(hash_rows(nodes, events.T))
        count = self._state_index.next_id
        self._parents = ensure_capacity(self._parents, count, first_new)
        self._events = ensure_capacity(self._events, count, first_new)
        self._parents[first_new:count] = nodes[new]
        self._events[first_new:count] = events[new]
        return states


class RecurrentFeature:
    """A `PhraseFeature` whose value is a `FeatureNetwork`'s score of the translation."""

    width = 1

    def __init__(self, network: InferenceNetwork, encoder: EventEncoder, source_map: TokenMap) -> None:
        self._network = network
        self._encoder = encoder
        self._source_map = source_map

    def start(self, sources: Ragged) -> tuple[_HistoryCache, Array]:
        network = self._network
        source_inputs = network.embed_sources(self._source_map.encode(sources)) if network.config.source else None
        memory = _HistoryCache(network, self._encoder.bag_size, sources, source_inputs)
        return memory, np.full(len(sources), _SENTENCE_START)

    def estimate(self, memory: _HistoryCache, phrases: Phrases) -> Array:
        return self.extend(memory, np.full(len(phrases), _RESET), phrases, np.zeros(len(phrases), bool)).values

    def extend(self, memory: _HistoryCache, states: Array, phrases: Phrases, closing: Array) -> Extended:
        events, scores, states = self.score_events(memory, states, phrases, closing)
        return Extended(events.sums(scores)[:, None], states, np.zeros_like(states))

    def score_events(
        self, memory: _HistoryCache, states: Array, phrases: Phrases, closing: Array
    ) -> tuple[Ragged, Array, Array]:
        """Return each phrase's events, with EOS where it is `closing`; the score of each event; and the new states."""
        events, log_shares = self._encoder.encode(memory.sources, phrases)
        log_shares = Ragged(log_shares, events.offsets).terminated(0, closing).values
        eos_event = np.full((1, self._encoder.bag_size), PAD, np.int32)
        eos_event[0, 0] = EOS
        events = events.terminated(eos_event, closing)

        source_rows = np.zeros(len(log_shares), np.int64)
        config = self._network.config
        if config.source:
            is_window = config.source == "window"
            positions = source_positions(memory.sources, phrases, closing) if is_window else source_rows
            source_rows = config.source_rows(memory.sources, phrases.sentences[events.rows], positions)
        scores, states = memory.extend(states, events, source_rows)
        if config.normalised:
            scores = scores + log_shares
        return events, scores, states


@dataclass(frozen=True, eq=False)
class SplitByOrder:
    """A `PhraseFeature` that splits the n-gram model's score and the RNN's by the order of the n-gram that matched.

    Tuning can then trust the RNN more where the n-gram model backed off. A state holds the RNN's in its upper 32 bits,
    and the n-gram model's in the lower.
    """

    ngrams: NgramModel
    rnn: RecurrentFeature

    @property
    def width(self) -> int:
        """One value for each order of the n-gram model's score, then as many of the RNN's."""
        return 2 * self.ngrams.order

    def start(self, sources: Ragged) -> tuple[_HistoryCache, Array]:
        memory, states = self.rnn.start(sources)
        return memory, states << 32 | begin_sentence_state(self.ngrams)

    def estimate(self, memory: _HistoryCache, phrases: Phrases) -> Array:
        states = np.full(len(phrases), _RESET << 32 | NO_CONTEXT)
        return self.extend(memory, states, phrases, np.zeros(len(phrases), bool)).values

    def extend(self, memory: _HistoryCache, states: Array, phrases: Phrases, closing: Array) -> Extended:
        words = phrases.words.terminated(EOS, closing)
        order = self.ngrams.order
        ngram_scores, matched_orders, ngram_states = self.ngrams.score_phrase_words(states & 0xFFFFFFFF, words)
        _, rnn_scores, rnn_states = self.rnn.score_events(memory, states >> 32, phrases, closing)
        cells = words.rows * order + matched_orders - 1
        values = [
            np.bincount(cells, scores, len(phrases) * order).reshape(-1, order) for scores in (ngram_scores, rnn_scores)
        ]
        return Extended(np.hstack(values), rnn_states << 32 | ngram_states, np.zeros_like(states))


def source_positions(sources: Ragged, phrases: Phrases, closing: Array) -> Array:
    """Return the source position that each target word is affiliated with, and the source's end for each EOS."""
    ends = sources.lengths[phrases.sentences[closing]]
    return Ragged(affiliations(phrases), phrases.words.offsets).terminated(ends, closing).values
