"""The text pipeline of a pretrained model: its own SentencePiece subwords, and codes to stand in for slots."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import regex
import sentencepiece
import tokenizers

from dragoman.core.vocabulary import SPECIALS, Vocabulary
from dragoman.text.bpe import words_of
from dragoman.text.characters import SLOTS
from dragoman.text.pipeline import Pipeline, split_chunk
from dragoman.text.slots import Masked, is_tag
from dragoman.text.spans import literal_spans
from dragoman.text.words import is_spaceless

_SPACE = "▁"

# Such a model has no tokens for slots, but copies a short code as surely as it does a name.
_STAND_INS = {ord(slot): f"Z{number}" for number, slot in enumerate(SLOTS, 1)}
_OPENING_WORD, _CLOSING_WORD = regex.compile(r"\w+"), regex.compile(r"\w+", regex.REVERSE)
_STAND_IN = regex.compile(rf"Z([1-{len(SLOTS)}])")
_CROWDED = regex.compile(rf"(?<=[\w{SLOTS}])(?=[{SLOTS}])|(?<=[{SLOTS}])(?=\w)")
# It also knows what numbers mean, and how the target language writes them.
_LEFT_TO_THE_MODEL = regex.compile(r"(?=.*\d)(?!.*(?:\.[a-z]|Z\d))\w[\p{L}\d.,:/\-%'\u00a0\u202f]{0,11}")


@dataclass(frozen=True)
class Segmenter:
    """Splits text into pieces, as a SentencePiece model or the `tokenizer.json` made from one says."""

    split: Callable[[str], list[str]]
    pieces: Mapping[str, int]
    """Those that spell text, by the file's own ids."""
    name: str
    content: bytes

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Segmenter":
        if name.endswith(".json"):
            tokenizer = tokenizers.Tokenizer.from_buffer(content)
            tokenizer.no_padding()
            tokenizer.no_truncation()
            special = {token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special}
            pieces = {piece: index for piece, index in tokenizer.get_vocab().items() if piece not in special}
            return cls(lambda text: tokenizer.encode(text, add_special_tokens=False).tokens, pieces, name, content)
        model = sentencepiece.SentencePieceProcessor()
        model.LoadFromSerializedProto(content)
        ids = [index for index in range(len(model)) if not (model.IsControl(index) or model.IsUnknown(index))]
        return cls(model.EncodeAsPieces, dict(zip(model.IdToPiece(ids), ids, strict=True)), name, content)


@dataclass(frozen=True)
class Side:
    segmenter: Segmenter
    pieces: list[str]
    """What the network's tokens spell, from the first that is not special. Some spell nothing."""


class PiecePipeline(Pipeline):
    def __init__(self, source: Side, target: Side, prompt: list[str], language: str, *, pretokenized: bool) -> None:
        """`prompt` is the pieces that tell the model which language to write."""
        letters = (piece for piece in source.pieces if piece in source.segmenter.pieces and piece != _SPACE)
        super().__init__(letters, {}, language, pretokenized=pretokenized)
        self.source, self.target, self.prompt = source, target, prompt
        self.source_vocabulary, self.target_vocabulary = Vocabulary(source.pieces), Vocabulary(target.pieces)
        self.target_tokens, self.prompt_ids = len(self.target_vocabulary), self.source_vocabulary.encode(prompt)
        self.continuing_ids = [
            token
            for token, piece in enumerate(target.pieces, SPECIALS)
            if piece[:1].isalpha() and not is_spaceless(piece)
        ]
        self.unwritable_ids = [
            token for token, piece in enumerate(target.pieces, SPECIALS) if not piece or language_of_tag(piece)
        ]

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        return vocabulary.tokens

    def _mask_literals(self, text: str) -> Masked:
        spans = literal_spans(text, pretokenized=self.pretokenized)
        edges = [edge for span in spans for edge in span]
        shared_edges = {end for end, start in zip(edges[1::2], edges[2::2], strict=False) if end == start}
        return Masked.around(
            text,
            (span for span in spans if shared_edges & {*span} or not _LEFT_TO_THE_MODEL.fullmatch(text[slice(*span)])),
        )

    def _encode_source(self, slotted: str) -> list[int]:
        return [*self.prompt_ids, *self.source_vocabulary.encode(self.source.segmenter.split(_spelt_out(slotted)))]

    def _encode_target(self, slotted: str) -> list[int]:
        return self.target_vocabulary.encode(self.target.segmenter.split(_spelt_out(slotted)))

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        text = "".join(self.target_vocabulary.decode(ids)).replace(_SPACE, " ")
        if not source.spans:
            return words_of(text)
        text = _closed_up(_STAND_IN.sub(lambda found: SLOTS[int(found[1]) - 1], text), source)
        return [word for chunk in words_of(text) for word in split_chunk(chunk, pretokenized=self.pretokenized)]


def language_of_tag(piece: str) -> str | None:
    """`deu` for `>>deu<<`, which asks a Marian model of many languages for that one."""
    return piece[2:-2] if piece.startswith(">>") and piece.endswith("<<") else None


def _spelt_out(slotted: str) -> str:
    return _CROWDED.sub(" ", slotted).translate(_STAND_INS)


def _closed_up(translation: str, source: Masked) -> str:
    """Without the spaces that set slots apart: beside a tag, and where a slot still has the source's neighbour."""
    for slot, before, span, after in zip(SLOTS, source.plain, source.spans, source.plain[1:], strict=False):
        if found := _CLOSING_WORD.match(before):
            word = "" if is_tag(span) else found[0]
            translation = translation.replace(f"{word} {slot}", word + slot)
        if found := _OPENING_WORD.match(after):
            word = "" if is_tag(span) else found[0]
            translation = translation.replace(f"{slot} {word}", slot + word)
    for first, second, between in zip(SLOTS, SLOTS[1:], source.plain[1:-1], strict=False):
        if not between:
            translation = translation.replace(f"{first} {second}", first + second)
    return translation
