"""A recurrent network as a feature. Hypotheses recombine as usual, and the winner keeps its state (Auli and Gao 2014).

A state is a run of events. The network steps only when something follows a state, and once for all that does, so the
many candidates that leave the beam cost no step.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dragoman.core.kernels import Array, digest_columns
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.features.network import FeatureNetwork
from dragoman.features.numbering import Numbering, with_room
from dragoman.features.reading import Inventory, Reading, affiliations
from dragoman.features.stepping import Nodes, Stepper
from dragoman.ngram.model import NO_CONTEXT, NgramModel, first_state
from dragoman.phrase.features import Extended, Phrases

_BEGUN, _RESET = range(2)  # the first two states, and the first two nodes
_NODES_A_WORD = 64  # room to begin with


class _Histories:
    """The states of a batch of sentences. Each is a node and the event that it scored; and a node is the network's
    state after a state's event, with a row of the source input."""

    def __init__(self, stepper: Stepper, bag: int, sources: Ragged, seen: Array | None) -> None:
        self.sources, self._stepper, self._seen = sources, stepper, seen
        self._states, self._node_numbers = Numbering(2), Numbering(2)
        self._nodes = Nodes(
            *(with_room(own, _NODES_A_WORD * len(sources.values) + 3, 2) for own in stepper.first_nodes)
        )
        self._parents, self._events = np.array([_BEGUN, _RESET]), np.zeros((2, bag), np.int64)
        self._events[_BEGUN, 0], self._values = BOS, np.zeros(2, np.float32)

    def extend(self, states: Array, events: Ragged, rows: Array) -> tuple[Array, Array]:
        """The score of each event, and the state after each run. `rows` of the source input go with the events."""
        states, reached, known = states.copy(), np.empty(len(rows), np.int64), self._states.count
        going, lengths = np.arange(len(states)), events.lengths
        for place in range(lengths.max(initial=0)):
            going = going[lengths[going] > place]
            at = events.offsets[going] + place
            states[going] = reached[at] = self._after(self._step(states[going], rows[at]), events.values[at])

        fresh = slice(known, self._states.count)
        real = np.nonzero(self._events[fresh] != PAD)
        scores = self._stepper.score(self._nodes, self._parents[fresh][real[0]], self._events[fresh][real])
        self._values = with_room(self._values, fresh.stop, known)
        self._values[fresh] = np.bincount(real[0], scores)
        return self._values[reached], states

    def _step(self, states: Array, rows: Array) -> Array:
        first = self._node_numbers.count
        nodes, fresh = self._node_numbers(states << 32 | rows)
        self._nodes, own = Nodes(*(with_room(part, first + len(fresh), first) for part in self._nodes)), states[fresh]
        self._stepper.advance(self._nodes, self._parents[own], self._events[own], self._seen, rows[fresh], first)
        return nodes

    def _after(self, nodes: Array, events: Array) -> Array:
        first = self._states.count
        states, fresh = self._states(digest_columns(nodes, events.T))
        self._parents, self._events = (
            with_room(own, self._states.count, first) for own in (self._parents, self._events)
        )
        self._parents[first : self._states.count], self._events[first : self._states.count] = (
            nodes[fresh],
            events[fresh],
        )
        return states


class RecurrentFeature:
    width = 1

    def __init__(self, network: FeatureNetwork, reading: Reading, source_inventory: Inventory, precision: str) -> None:
        self._network, self._stepper = network, Stepper(network, precision)
        self._reading, self._source_inventory = reading, source_inventory

    @torch.inference_mode()
    def start(self, sources: Ragged) -> tuple[_Histories, Array]:
        tokens = source_tokens(sources, self._source_inventory)
        seen = self._network.read_sources(tokens).numpy() if self._network.source else None
        return _Histories(self._stepper, self._reading.bag, sources, seen), np.full(len(sources), _BEGUN)

    def estimate(self, memory: _Histories, phrases: Phrases) -> Array:
        return self.extend(memory, np.full(len(phrases), _RESET), phrases, np.zeros(len(phrases), bool)).values

    def extend(self, memory: _Histories, states: Array, phrases: Phrases, closing: Array) -> Extended:
        events, values, states = self.score_events(memory, states, phrases, closing)
        return Extended(events.sums(values)[:, None], states, np.zeros_like(states))

    def score_events(
        self, memory: _Histories, states: Array, phrases: Phrases, closing: Array
    ) -> tuple[Ragged, Array, Array]:
        """Each phrase's events, the score of each of those, and the states after the phrases."""
        events, log_shares = self._reading(memory.sources, phrases).closed(closing)
        rows = np.zeros(len(log_shares), np.int64)
        if source := self._network.source:
            places = source_places(memory.sources, phrases, closing) if self._network.shape.source == "window" else rows
            rows = source.rows(memory.sources, phrases.sentences[events.rows], places)
        values, states = memory.extend(states, events, rows)
        return events, values + log_shares if self._network.output else values, states


@dataclass(frozen=True, eq=False)
class SplitByOrder:
    """Each word's n-gram score and its network's score, filed by the length of the n-gram that matched."""

    ngrams: NgramModel
    network: RecurrentFeature

    @property
    def width(self) -> int:
        """Those of the n-gram model come first."""
        return 2 * self.ngrams.order

    def start(self, sources: Ragged) -> tuple[_Histories, Array]:
        memory, states = self.network.start(sources)
        return memory, states << 32 | first_state(self.ngrams)

    def estimate(self, memory: _Histories, phrases: Phrases) -> Array:
        states = np.full(len(phrases), _RESET << 32 | NO_CONTEXT)
        return self.extend(memory, states, phrases, np.zeros(len(phrases), bool)).values

    def extend(self, memory: _Histories, states: Array, phrases: Phrases, closing: Array) -> Extended:
        words, order = phrases.words.closed(EOS, closing), self.ngrams.order
        counted, orders, contexts = self.ngrams.score_each(states & 0xFFFFFFFF, words)
        _, learnt, histories = self.network.score_events(memory, states >> 32, phrases, closing)
        cells = words.rows * order + orders - 1
        values = [np.bincount(cells, own, len(phrases) * order).reshape(-1, order) for own in (counted, learnt)]
        return Extended(np.hstack(values), histories << 32 | contexts, np.zeros_like(states))


def source_tokens(sources: Ragged, inventory: Inventory) -> Ragged:
    return Ragged(inventory.tokens[inventory.known(sources.values)], sources.offsets)


def source_places(sources: Ragged, phrases: Phrases, closing: Array) -> Array:
    """Where each word comes from, and each end."""
    ends = sources.lengths[phrases.sentences[closing]]
    return Ragged(affiliations(phrases), phrases.words.offsets).closed(ends, closing).values
