"""The decoder of a recurrent translator (Bahdanau et al. 2015)."""

import torch
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.cells import RecurrentSettings, State, Transition
from dragoman.nn.mixers.recurrent import Recurrent, sequence_dropout, times_and_rows, unroll
from dragoman.nn.mixers.recurrent_linear import reused
from dragoman.nn.stack import Norm


class AttentionalDecoder(Mixer):
    """Each step attends with the previous state, and feeds the context to the cell with the previous word.

    That word joins the query too, since the previous state has not seen it. Further layers go on the states.
    """

    def __init__(self, width: int, layers: int, dropout: float, settings: RecurrentSettings) -> None:
        super().__init__()
        self.settings, self.dropout, self.transition = settings, dropout, Transition(width, settings)
        self.sizes = [self.transition.drive_width, match_width := width // 2]
        self.start = nn.Linear(width // 2, width)
        self.key = nn.Linear(width, match_width, bias=False)
        self.from_word = nn.Linear(width, sum(self.sizes), bias=False)  # to the cell, and to the query
        self.query = nn.Linear(width, match_width)
        self.match = nn.Parameter(torch.randn(match_width) / match_width**0.5)
        self.from_context = nn.Linear(width, self.transition.drive_width)
        self.upper = nn.ModuleList(Recurrent(width, width, settings) for _ in range(layers - 1))
        self.readout = nn.Linear(3 * width, width)
        self.final_norm = Norm(width, centred=True, epsilon=1e-5)

    def begin(self, cache: Cache) -> None:
        memory, lengths = cache.memory, cache.memory_lengths
        assert memory is not None and lengths is not None
        is_padding = torch.arange(memory.shape[1], device=memory.device) >= lengths[:, None]
        cache.of_sentences |= {
            self: torch.where(is_padding, -torch.inf, 0)[:, None].to(memory),
            self.key: self.key(memory)[:, None],  # [sentences, 1, source time, match width]
            self.start: self.start(memory[:, 0].chunk(2, dim=1)[1]).tanh().to(memory),  # the backward reading's end
        }

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.memory is not None
        known = [cache.memory, *(cache.of_sentences[owner] for owner in (self, self.key, self.start))]
        memory, mask, keys, first = map(beams.of_live, known) if (beams := cache.plain_beams) else known
        (times, rows), rate = times_and_rows(x, cache), self.dropout * self.training
        first = first.repeat_interleave(rows // len(first), dim=0)
        transition = self.transition.over(times, first)
        query, from_context = (reused(layer, times, rows) for layer in (self.query, self.from_context))
        attention: list[Tensor] = []

        def advance(from_word: Tensor, state: State) -> tuple[Tensor, State]:
            drive, word_query = from_word.split(self.sizes, dim=1)
            queries = (query(state[0]) + word_query).unflatten(0, (len(keys), -1, 1))
            weights = ((keys + queries).tanh() @ self.match + mask).softmax(dim=2)  # [sentences, hypotheses, source]
            attention.append(weights)
            context = (weights @ memory).flatten(0, 1)
            state = transition(drive + from_context(context), state)
            return torch.cat([state[0], context], dim=1), state

        x = sequence_dropout(x, rate, self.settings)
        found = unroll(self, advance, self.from_word(x), self.transition.first_state(first), cache)
        if cache.attention is not None:
            cache.attention.append(lambda: torch.cat(attention, dim=1))
        states, contexts = sequence_dropout(found, rate, self.settings).chunk(2, dim=2)
        for layer in self.upper:
            output = sequence_dropout(layer(states, cache), rate, self.settings)
            states = states + output if self.settings.residual else output
        return self.final_norm(self.readout(torch.cat([states, x, contexts], dim=2)).tanh().to(x.dtype))[1]
