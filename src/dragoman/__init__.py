"""Train a machine translator from the text you have, on the computer you have."""

import importlib
from typing import TYPE_CHECKING, Any

from dragoman.core.version import __version__ as __version__

if TYPE_CHECKING:
    from dragoman.api.checking import Finding, check
    from dragoman.api.evaluation import compare, evaluate, evaluate_directions, score
    from dragoman.api.language_models import (
        load_language_model,
        perplexity,
        sample_lines,
        score_lines,
        train_language_model,
    )
    from dragoman.api.learning import learn
    from dragoman.api.models import describe, detokenize, export, tokenize
    from dragoman.api.plots import plot_attention, plot_curves, plot_weights
    from dragoman.api.rescoring import rescore
    from dragoman.api.tools import align_words, apply_bpe, learn_bpe, pairs, transliterate, undo_bpe
    from dragoman.api.training import backtranslate, train, tune
    from dragoman.api.translation import load, translate_file
    from dragoman.core.errors import DragomanError
    from dragoman.core.search_methods import Exact, Sampling
    from dragoman.core.translator import Evaluation, Match, Translation, Translator
    from dragoman.server.limits import Limits
    from dragoman.server.running import serve

__all__ = [
    "DragomanError",
    "Evaluation",
    "Exact",
    "Finding",
    "Limits",
    "Match",
    "Sampling",
    "Translation",
    "Translator",
    "align_words",
    "apply_bpe",
    "backtranslate",
    "check",
    "compare",
    "describe",
    "detokenize",
    "evaluate",
    "evaluate_directions",
    "export",
    "learn",
    "learn_bpe",
    "load",
    "load_language_model",
    "pairs",
    "perplexity",
    "plot_attention",
    "plot_curves",
    "plot_weights",
    "rescore",
    "sample_lines",
    "score",
    "score_lines",
    "serve",
    "tokenize",
    "train",
    "train_language_model",
    "translate_file",
    "transliterate",
    "tune",
    "undo_bpe",
]

# Each module is imported at the first use of one of its names, since some need libraries that take seconds to load.
_EXPORTS = {
    "api.checking": "Finding check",
    "api.evaluation": "compare evaluate evaluate_directions score",
    "api.language_models": "load_language_model perplexity sample_lines score_lines train_language_model",
    "api.learning": "learn",
    "api.models": "describe detokenize export tokenize",
    "api.plots": "plot_attention plot_curves plot_weights",
    "api.rescoring": "rescore",
    "api.tools": "align_words apply_bpe learn_bpe pairs transliterate undo_bpe",
    "api.training": "backtranslate train tune",
    "api.translation": "load translate_file",
    "core.errors": "DragomanError",
    "core.search_methods": "Exact Sampling",
    "core.translator": "Evaluation Match Translation Translator",
    "server.running": "serve",
    "server.limits": "Limits",
}

if not TYPE_CHECKING:  # so that a type checker still notices a name that is not there

    def __getattr__(name: str) -> Any:
        for module, names in _EXPORTS.items():
            if name in names.split():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
