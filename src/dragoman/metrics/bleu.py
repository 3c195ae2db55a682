"""Reported scores, which are sacrebleu's."""

from collections.abc import Sequence

from langcodes.data_dicts import LIKELY_SUBTAGS
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from dragoman.core.translator import Evaluation

_SCRIPTS_WITHOUT_SPACES = {"Hans", "Hant", "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt"}


def corpus_scores(
    translations: Sequence[str], references: Sequence[str], language: str, *, pretokenized: bool
) -> Evaluation:
    """BLEU and chrF of `translations`. `language` is a bare code such as `zh`."""
    bleu = bleu_metric(language, pretokenized=pretokenized)
    return Evaluation(
        bleu=bleu.corpus_score(translations, [references]).score,
        chrf=CHRF().corpus_score(translations, [references]).score,
        signature=str(bleu.get_signature()),
    )


def bleu_metric(language: str, *, pretokenized: bool) -> BLEU:
    return BLEU(tokenize=_tokenizer(language, pretokenized), force=True)


def _tokenizer(language: str, pretokenized: bool) -> str:
    if pretokenized:
        return "none"
    if language == "zh":
        return "zh"
    # Without spaces the default would score whole clauses, and word splitters need further packages.
    likely_subtags = LIKELY_SUBTAGS.get(language, "").split("-")
    return "13a" if _SCRIPTS_WITHOUT_SPACES.isdisjoint(likely_subtags) else "char"
