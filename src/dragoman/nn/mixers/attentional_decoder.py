"""A recurrent translator decodes with additive attention (Bahdanau et al. 2015)."""

import torch
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer
from dragoman.nn.mixers.cells import State, Transition
from dragoman.nn.mixers.recurrent import Recurrent, sequence_dropout, unroll, unroll_shape
from dragoman.nn.mixers.recurrent_linear import recurrent_linear
from dragoman.nn.settings import RecurrentSettings
from dragoman.nn.stack import Norm


class AttentionalDecoder(Mixer):
    """Each step attends with the previous state, and feeds the context to the cell with the previous word.

    That word joins the query too, since the previous state has not seen it. Further layers go on the states.
    A source position's score is `match` · tanh(key + query).
    """

    def __init__(self, width: int, layers: int, dropout: float, settings: RecurrentSettings) -> None:
        super().__init__()
        attention_width = width // 2
        self.settings = settings
        self.dropout = dropout
        self.transition = Transition(width, settings)
        self.word_split = [self.transition.drive_width, attention_width]  # to the cell, and to the query
        self.start = nn.Linear(width // 2, width)
        self.key = nn.Linear(width, attention_width, bias=False)
        self.from_word = nn.Linear(width, sum(self.word_split), bias=False)
        self.query = nn.Linear(width, attention_width)
        self.match = nn.Parameter(torch.randn(attention_width) / attention_width**0.5)
        self.from_context = nn.Linear(width, self.transition.drive_width)
        self.upper = nn.ModuleList(Recurrent(width, width, settings) for _ in range(layers - 1))
        self.readout = nn.Linear(3 * width, width)
        self.final_norm = Norm(width, centred=True, epsilon=1e-5)

    def init_cache(self, cache: Cache) -> None:
        memory = cache.memory
        assert memory is not None and cache.memory_lengths is not None
        is_padding = torch.arange(memory.shape[1], device=memory.device) >= cache.memory_lengths[:, None]
        cache.sentence_states[self] = torch.where(is_padding, -torch.inf, 0)[:, None].to(memory)
        cache.sentence_states[self.key] = self.key(memory)[:, None]  # [sentences, 1, source time, attention width]
        _, last_backward_state = memory[:, 0].chunk(2, dim=1)
        cache.sentence_states[self.start] = self.start(last_backward_state).tanh().to(memory)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        assert cache.memory is not None
        memory = cache.memory
        mask = cache.sentence_states[self]
        keys = cache.sentence_states[self.key]
        initial_hidden = cache.sentence_states[self.start]
        if beams := cache.plain_beams:
            memory, mask, keys, initial_hidden = map(beams.live_rows, (memory, mask, keys, initial_hidden))

        steps, rows = unroll_shape(x, cache)
        rate = self.dropout if self.training else 0.0
        initial_hidden = initial_hidden.repeat_interleave(rows // len(initial_hidden), dim=0)
        transition = self.transition.step_function(steps, initial_hidden)
        query = recurrent_linear(self.query, steps, rows)
        from_context = recurrent_linear(self.from_context, steps, rows)
        attention: list[Tensor] = []

        def advance(projected_word: Tensor, state: State) -> tuple[Tensor, State]:
            input_gates, word_query = projected_word.split(self.word_split, dim=1)
            queries = (query(state[0]) + word_query).unflatten(0, (len(keys), -1, 1))
            weights = ((keys + queries).tanh() @ self.match + mask).softmax(dim=2)  # [sentences, hypotheses, source]
            attention.append(weights)
            context = (weights @ memory).flatten(0, 1)
            state = transition(input_gates + from_context(context), state)
            return torch.cat([state[0], context], dim=1), state

        x = sequence_dropout(x, rate, self.settings)
        outputs = unroll(self, advance, self.from_word(x), self.transition.initial_state(initial_hidden), cache)
        if cache.attention is not None:
            cache.attention.append(lambda: torch.cat(attention, dim=1))
        states, contexts = sequence_dropout(outputs, rate, self.settings).chunk(2, dim=2)
        for layer in self.upper:
            output = sequence_dropout(layer(states, cache), rate, self.settings)
            states = states + output if self.settings.residual else output
        readout = self.readout(torch.cat([states, x, contexts], dim=2)).tanh()
        _, normalised = self.final_norm(readout.to(x.dtype))
        return normalised
