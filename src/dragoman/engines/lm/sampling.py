"""Sentences drawn from a language model."""

from collections.abc import Iterator
from typing import Any

import torch

from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.search_methods import Sampling
from dragoman.core.vocabulary import SPECIALS
from dragoman.engines.lm.model import LanguageModel
from dragoman.engines.lm.neural import NeuralLanguageModel
from dragoman.engines.lm.ngram import NgramLanguageModel
from dragoman.nn.hardware import torch_threads
from dragoman.search.fusion import NgramScorer
from dragoman.search.guard import Guard
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler
from dragoman.text.tokenizer import detokenize

_MOST_AT_ONCE, _SCORES_AT_ONCE = 64, 2**21


def sample_sentences(model: LanguageModel, count: int, method: Sampling, limit: int) -> Iterator[list[str]]:
    """In batches. Each sentence is drawn by itself, has from one to `limit` tokens, and no unknown word."""
    scorer: Scorer[Any]
    if isinstance(model, NgramLanguageModel):
        tokens, device, decode = len(model.vocabulary), torch.device("cpu"), model.vocabulary.decode
        spellings: dict[tuple[int, ...], list[int]] = {(word,): [word] for word in range(SPECIALS, tokens)}
        scorer = NgramScorer(model.ngrams, spellings, tokens, (), range(0), device)
    elif isinstance(model, NeuralLanguageModel):
        scorer, device, decode = model.network, model.network.device, model.lexicon.decode
        tokens = len(model.lexicon.vocabulary)
    else:
        raise DragomanError("An interpolated model cannot be sampled from. Leave out --with.")
    guarded = LogLinear([(1.0, scorer), (1.0, Guard(tokens, range(0), None, (), device))])
    sample, join = Sampler(guarded, device, method), " ".join if model.pretokenized else detokenize
    size = min(max(_SCORES_AT_ONCE // tokens, 1), _MOST_AT_ONCE)
    for start in range(0, count, size):
        numbers = range(start, min(start + size, count))
        with torch_threads(model.threads if isinstance(model, NeuralLanguageModel) else 1):
            drawn = sample(Ragged.from_rows([[]] * len(numbers)), [limit] * len(numbers), numbers)
        yield [join(decode(one.tokens)) for (one,) in drawn]
