"""Language models by themselves."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.api.arguments import as_names, require_choice, require_seed, start_budget
from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError, require
from dragoman.core.outputs import OutputFile
from dragoman.core.search_methods import Sampling
from dragoman.engines.lm import engine
from dragoman.engines.lm.job import LM_ARCHITECTURES, LanguageModelJob
from dragoman.engines.lm.mixture import InterpolatedModel
from dragoman.engines.lm.model import LanguageModel
from dragoman.engines.registry import resolve
from dragoman.formats.batching import in_batches
from dragoman.formats.lines import TextArgument, open_text
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.overrides import Overrides
from dragoman.store.manifest import BaseRun

logger = logging.getLogger(__name__)

MAX_SAMPLED_TOKENS = 2048


class LineScore(NamedTuple):
    """A language model's score of one line."""

    log_probability: float
    words: list[str]
    log_probabilities: list[float]
    """That of each word, and of the end of the sentence."""
    orders: list[int] | None
    """From an n-gram model: the length of the n-gram that matched at each of those."""


def train_language_model(
    text: TextArgument,
    output: StrPath,
    *,
    arch: str = "ngram",
    order: int | None = None,
    pretokenized: bool = False,
    dev: TextArgument = None,
    minutes: float | None = None,
    steps: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 1,
    force: bool = False,
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
) -> None:
    """Estimate a modified Kneser-Ney model of `text`, or train a network on it. The same call again resumes a network.

    `text` and `dev` are files or their lines, with a sentence on each. `output` is a folder, or for n-grams a file that
    ends in .arpa, which `force` replaces. `order` is for n-grams, and `steps`, `config` and `settings` for networks.
    """
    budget = start_budget(minutes, steps)
    require_choice("--arch", arch, LM_ARCHITECTURES)
    require_seed(seed)
    job = LanguageModelJob(
        OutputFile(Path(output), force),
        arch,
        open_text(text, encoding),
        None if dev is None else open_text(dev, encoding),
        BaseRun(pretokenized=pretokenized, seed=seed),
        order,
        Overrides(settings or {}, Path(config) if config else None),
        budget,
        Hardware.choose(threads, device),
    )
    engine.train_language_model(job)


def load_language_model(
    model: StrPath,
    *,
    with_models: Sequence[StrPath] = (),
    dev: TextArgument = None,
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
) -> LanguageModel:
    """Load a folder that `train_language_model` made, or an ARPA file.

    `with_models` are interpolated with it word by word, with the weights that make the text `dev` most probable.
    """
    names = [model, *as_names(with_models)]
    if (len(names) > 1) != (dev is not None):
        raise DragomanError("--with and --dev go together: the models' weights are fitted on the text of --dev.")
    hardware = Hardware.choose(threads, device)
    members = [engine.open_language_model(resolve(name, otherwise="ngram"), hardware) for name in names]
    if dev is None:
        return members[0]
    interpolated = InterpolatedModel.fit(members, *open_text(dev, encoding)[:2])
    shares = ", ".join(f"{weight:.3f} for {name}" for weight, name in zip(interpolated.weights, names, strict=True))
    logger.info(f"The weights are {shares}.")
    return interpolated


def perplexity(model: LanguageModel, text: TextArgument, *, encoding: str | None = None) -> dict[str, Any]:
    """Return the perplexity of `text` for each word, and the counts behind it. Ends of sentences count as words."""
    return model.perplexity(*open_text(text, encoding)[:2])


def score_lines(model: LanguageModel, text: TextArgument, *, encoding: str | None = None) -> Iterator[LineScore]:
    """Yield the score of each line of `text`, as soon as that line has arrived."""
    read = model.make_scorer()
    for batch in in_batches(open_text(text, encoding).lines):
        sentences = list(map(model.split, batch))
        scores = read(sentences)
        for words, (start, end) in zip(sentences, pairwise(scores.offsets), strict=True):
            values = scores.log_probabilities[start:end]
            orders = None if scores.orders is None else scores.orders[start:end].tolist()
            yield LineScore(float(values.sum()), words, values.tolist(), orders)


def sample_lines(
    model: LanguageModel, count: int = 10, *, sampling: Sampling | None = None, max_tokens: int = 200
) -> Iterator[str]:
    """Yield `count` sentences, each drawn by itself, with no unknown word and at most `max_tokens` tokens."""
    from dragoman.engines.lm.sampling import sample_sentences

    require(1 <= max_tokens <= MAX_SAMPLED_TOKENS, f"--max-tokens must be from 1 to {MAX_SAMPLED_TOKENS}.")
    return chain.from_iterable(sample_sentences(model, count, sampling or Sampling(), max_tokens))
