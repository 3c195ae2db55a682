"""Sampling sentences from a language model."""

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
from dragoman.search.guard_rules import GuardRules
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler
from dragoman.text.tokenizer import detokenize

_MAX_BATCH_SIZE = 64
_MAX_SCORES_PER_STEP = 2**21


def sample_sentences(model: LanguageModel, count: int, method: Sampling, max_tokens: int) -> Iterator[list[str]]:
    """Yield `count` independent samples, in batches. Each has from one to `max_tokens` tokens, and no OOV word."""
    scorer: Scorer[Any]
    threads: int | None
    if isinstance(model, NgramLanguageModel):
        vocabulary_size = len(model.vocabulary)
        device = torch.device("cpu")
        threads = 1
        decode = model.vocabulary.decode
        spellings: dict[tuple[int, ...], list[int]] = {(word,): [word] for word in range(SPECIALS, vocabulary_size)}
        scorer = NgramScorer(model.ngrams, spellings, vocabulary_size, (), range(0), device)
    elif isinstance(model, NeuralLanguageModel):
        vocabulary_size = len(model.lexicon.vocabulary)
        device = model.network.device
        threads = model.threads
        decode = model.lexicon.decode
        scorer = model.network
    else:
        raise DragomanError("An interpolated model cannot be sampled from. Leave out --with.")
    guarded = LogLinear([(1.0, scorer), (1.0, Guard(GuardRules.of(vocabulary_size, range(0), None, ()), device))])
    sampler = Sampler(guarded, device, method)
    join_words = " ".join if model.pretokenized else detokenize
    batch_size = min(max(_MAX_SCORES_PER_STEP // vocabulary_size, 1), _MAX_BATCH_SIZE)
    for start in range(0, count, batch_size):
        indices = range(start, min(start + batch_size, count))
        with torch_threads(threads):
            samples = sampler(Ragged.from_rows([[]] * len(indices)), [max_tokens] * len(indices), indices)
        yield [join_words(decode(hypothesis.tokens)) for (hypothesis,) in samples]
