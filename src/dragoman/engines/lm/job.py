"""A request to train a language model."""

from dataclasses import dataclass

from dragoman.core.budget import Budget
from dragoman.core.outputs import OutputFile
from dragoman.formats.lines import NamedText
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.overrides import Overrides
from dragoman.store.manifest import BaseRun

LM_ARCHITECTURES = ("ngram", "conv", "rnn", "transformer", "xl", "dynconv")


@dataclass(frozen=True)
class LanguageModelJob:
    """All that the user said about a language model to train."""

    output: OutputFile
    """A folder, or an ARPA file."""
    architecture: str
    text: NamedText
    development: NamedText | None
    run: BaseRun
    order: int | None
    overrides: Overrides
    budget: Budget
    hardware: Hardware
