"""Shallow fusion (Gulcehre et al. 2015): a language model as a scorer of a translator's subwords."""

from pathlib import Path
from typing import Any

import torch

from dragoman.core.errors import DragomanError
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.engines.lm.neural import NeuralLanguageModel
from dragoman.engines.lm.ngram import NgramLanguageModel
from dragoman.search.fusion import NgramScorer, RenumberedScorer
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline
from dragoman.text.subwords.bpe import END

_MIN_SHARED_WORDS = 0.5  # of the whole words among a translator's tokens, that an n-gram model must know


def build_fusion_scorer(
    model: NgramLanguageModel | NeuralLanguageModel, name: Path, pipeline: Pipeline, translator: Path, device: str
) -> Scorer[Any]:
    """Return the language model at `name` as a scorer of the ids of `pipeline`, which is that of `translator`."""
    if not isinstance(pipeline, BpePipeline):
        raise DragomanError(
            f"{translator} has a pretrained model's vocabulary, which no language model of ours shares."
        )
    if model.pretokenized != pipeline.pretokenized:
        raise DragomanError(
            f"{name} and {translator} split text differently. Train both with --pretokenized, or neither."
        )
    pieces = pipeline.target_pieces
    if isinstance(model, NgramLanguageModel):
        whole_words = model.vocabulary.encode(piece.removesuffix(END) for piece in pieces if piece.endswith(END))
        if whole_words.count(UNK) > (1 - _MIN_SHARED_WORDS) * len(whole_words):
            raise DragomanError(
                f"{name} lacks most of the vocabulary of {translator}. Train it on the target language; or, for a "
                f"script without spaces, train a network with --set vocabulary={translator}."
            )
        encode_word = pipeline.subwords.encoder(pieces)
        encoded = ((ngram_ids, encode_word(word)) for ngram_ids, word in model.tokenizer_words())
        spellings = {ngram_ids: subwords for ngram_ids, subwords in encoded if UNK not in subwords}
        return NgramScorer(
            model.ngrams,
            spellings,
            pipeline.target_tokens,
            pipeline.inner_ids,
            pipeline.placeholder_ids,
            torch.device(device),
        )
    lexicon = model.lexicon
    if lexicon.codes.merges != pipeline.subwords.codes.merges or UNK in lexicon.vocabulary.encode(pieces):
        raise DragomanError(
            f"{name} has another vocabulary than {translator}, so they cannot be joined. "
            f"Train it with --set vocabulary={translator}."
        )
    ids = [*range(SPECIALS), *lexicon.vocabulary.encode(pipeline.target_vocabulary.tokens)][: pipeline.target_tokens]
    return RenumberedScorer(model.network, torch.tensor(ids, device=device), pipeline.placeholder_ids)
