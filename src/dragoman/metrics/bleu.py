"""The BLEU and chrF scores that dragoman reports, which are sacrebleu's."""

from collections.abc import Sequence
from typing import Any

from langcodes.data_dicts import LIKELY_SUBTAGS
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from dragoman.core.translator import Evaluation

_SCRIPTS_WITHOUT_SPACES = {"Hans", "Hant", "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}
_CHUNK_SENTENCES = 100


class _Chunked(Metric):
    """This mixin counts matches a few sentences at a time, where sacrebleu would hold every reference's n-grams."""

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]] | None) -> Any:
        assert references is not None
        statistics = []
        for start in range(0, len(hypotheses), _CHUNK_SENTENCES):
            chunk = slice(start, start + _CHUNK_SENTENCES)
            statistics += super()._extract_corpus_statistics(hypotheses[chunk], [lines[chunk] for lines in references])
        return statistics


class ChunkedBLEU(_Chunked, BLEU):
    """This is sacrebleu's BLEU (Papineni et al. 2002), in less memory."""


class ChunkedCHRF(_Chunked, CHRF):
    """This is sacrebleu's chrF (Popović 2015), in less memory."""


def corpus_scores(
    translations: Sequence[str], references: Sequence[str], language: str, *, pretokenized: bool
) -> Evaluation:
    """Return the BLEU and chrF of `translations`. `language` is a bare code, as `base_language` gives it."""
    bleu = bleu_metric(language, pretokenized=pretokenized)
    result = bleu.corpus_score(translations, [references])
    return Evaluation(
        bleu=result.score,
        length_ratio=result.ratio,
        chrf=ChunkedCHRF().corpus_score(translations, [references]).score,
        signature=str(bleu.get_signature()),
    )


def bleu_metric(language: str, *, pretokenized: bool) -> BLEU:
    """Return BLEU with the tokeniser that suits `language`, which is a bare code such as `zh`."""
    if pretokenized:
        tokenizer = "none"
    elif language == "zh":
        tokenizer = "zh"
    elif _SCRIPTS_WITHOUT_SPACES.isdisjoint(LIKELY_SUBTAGS.get(language, "").split("-")):
        tokenizer = "13a"
    else:  # without spaces 13a would score whole clauses, and word splitters need further packages
        tokenizer = "char"
    return ChunkedBLEU(tokenize=tokenizer, force=True)
