"""The text pipeline of a pretrained model: its own SentencePiece subwords, and codes to stand in for placeholders."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import regex
import sentencepiece
import tokenizers

from dragoman.core.corpus import Pair
from dragoman.core.vocabulary import SPECIALS, UNK, Vocabulary
from dragoman.text.characters import PLACEHOLDERS
from dragoman.text.pipeline import Pipeline
from dragoman.text.placeholders import Masked, is_tag
from dragoman.text.rules import Surface, TextRules
from dragoman.text.spans import literal_spans, unseen_spans
from dragoman.text.subwords.bpe import words_of
from dragoman.text.tokenizer import split_chunk
from dragoman.text.truecasing import capitalize
from dragoman.text.words import is_spaceless

_SPACE = "▁"

# A pretrained model has no tokens for placeholders, but copies a short code as surely as it does a name.
_STAND_INS = {ord(placeholder): f"Z{number}" for number, placeholder in enumerate(PLACEHOLDERS, 1)}
_STAND_IN = regex.compile(rf"Z([1-{len(PLACEHOLDERS)}])")
_OPENING_WORD = regex.compile(r"\w+")
_CLOSING_WORD = regex.compile(r"\w+", regex.REVERSE)
_PLACEHOLDER_TOUCHING_WORD = regex.compile(rf"(?<=[\w{PLACEHOLDERS}])(?=[{PLACEHOLDERS}])|(?<=[{PLACEHOLDERS}])(?=\w)")
_SEPARATOR = regex.compile(r"\d\W\d")
# The model knows what numbers mean, and inflects the words around them.
_LEFT_TO_THE_MODEL = regex.compile(r"(?=.*\d)(?!.*(?:\.[a-z]|Z\d))\w[\p{L}\d.,:/\-%'\u00a0\u202f]{0,11}")
# SentencePiece reads its own mark as a space, and its normalisation turns 10² into 102 and 1½ into 11⁄2.
_MISREAD_CHARACTER = regex.compile(rf"{_SPACE}|(?<=\d)\p{{No}}")


@dataclass(frozen=True)
class Segmenter:
    """A segmenter normalises text and splits it into pieces, by a SentencePiece model or a `tokenizer.json`."""

    split: Callable[[str], list[str]]
    pieces: Mapping[str, int]
    """The pieces that spell text, with the file's own ids."""
    name: str
    content: bytes

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Segmenter":
        """Read the content of a tokeniser's file, whose `name` tells its format."""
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
    """A side is the source's or the target's half of a pretrained model's tokeniser."""

    segmenter: Segmenter
    pieces: list[str]
    """The spellings of the network's tokens, from the first that is not special. Some are empty."""


class PiecePipeline(Pipeline):
    """This pipeline feeds a pretrained model the pieces that it was trained on, and copies only what it cannot read."""

    def __init__(
        self, source: Side, target: Side, prompt: list[str], rules: TextRules, start: str | None = None
    ) -> None:
        """`prompt` is the pieces that name the task to the encoder, and `start` one that names it to the decoder."""
        super().__init__(source.pieces, {}, rules)
        self.source = source
        self.target = target
        self.prompt = prompt
        self.start = start
        self.source_vocabulary = Vocabulary(source.pieces)
        self.target_vocabulary = Vocabulary(target.pieces)
        self.target_tokens = len(self.target_vocabulary)
        self.prompt_ids = self.source_vocabulary.encode(prompt)
        if start:
            (self.start_id,) = self.target_vocabulary.encode([start])
        self.continuing_ids = [
            token
            for token, piece in enumerate(target.pieces, SPECIALS)
            if piece[:1].isalpha() and not is_spaceless(piece)
        ]
        self.unwritable_ids = [
            token for token, piece in enumerate(target.pieces, SPECIALS) if not piece or language_of_tag(piece)
        ]

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        """Return the pieces of `vocabulary`, which other tools write as we do."""
        return vocabulary.tokens

    def knows(self, word: str) -> bool:
        """Tell whether the word is common enough to be a single piece."""
        return self.source_vocabulary.encode([_SPACE + word]) != [UNK]

    def count_unwritable(self, pairs: Iterable[Pair]) -> Counter[str]:
        """Count the characters that the targets need and the vocabulary lacks. What their sources have is copied."""
        needed = Counter(chain.from_iterable(set(target).difference(source) for source, target in pairs))
        unwritable = Counter[str]()
        for character, count in needed.items():
            for normalized in "".join(self.target.segmenter.split(character)):
                # Those of ASCII that a model lacks are markup, such as `<` and `{`, which it should not make up.
                if self.target_vocabulary.encode([normalized]) == [UNK] and not normalized.isascii():
                    unwritable[normalized] += count
        return unwritable

    def with_target_pieces(self, pieces: list[str], *, shares_table: bool) -> "PiecePipeline":
        """Return the pipeline that can also write `pieces`. A source that `shares_table` gets blanks for them."""
        source = replace(self.source, pieces=self.source.pieces + [""] * len(pieces)) if shares_table else self.source
        target = replace(self.target, pieces=self.target.pieces + pieces)
        return PiecePipeline(source, target, self.prompt, self.rules, self.start)

    def _select_literals(self, masked: Masked) -> Masked:
        """Let the model read the short numbers and codes, unless they touch another span."""
        kept = []
        for index, (before, span, after) in enumerate(zip(masked.plain, masked.spans, masked.plain[1:], strict=False)):
            touches_span = (index > 0 and not before) or (index < len(masked.spans) - 1 and not after)
            # Nothing could tell 1,000 from 1.000 in the translation of a sentence that has both.
            has_twin = _SEPARATOR.search(span) and len(set(_in_any_format(span).findall(masked.whole))) > 1
            if touches_span or has_twin or not _LEFT_TO_THE_MODEL.fullmatch(span) or self.rules.protected_spans(span):
                kept.append(index)
        return masked.with_only(kept)

    def _mask_names(self, masked: Masked, surface: Surface) -> Masked:
        """Leave the names to the model, which knows how to copy them and which have translations."""
        return masked

    def _mask_unseen(self, masked: Masked) -> Masked:
        stretches = [self._mask_unreadable(stretch) for stretch in masked.plain]
        if any(stretch.spans for stretch in stretches):
            return Masked.weave(stretches, masked.spans)
        return Masked([stretch.whole for stretch in stretches], masked.spans)

    def _mask_unreadable(self, text: str) -> Masked:
        if self._unreadable_characters(text):
            text = text.translate(self._lookalikes)
            readable = set(text) - self._unreadable_characters(text)
            return Masked.around(text, unseen_spans(text, readable, pretokenized=self.pretokenized))
        return Masked([text], [])

    def _unreadable_characters(self, text: str) -> set[str]:
        """Return the characters of `text` that would reach the network as the unknown mark, or as something else.

        Only the segmenter can tell. It normalises `，` and `ﬁ` to characters that the vocabulary has, and some
        characters are in the vocabulary only as parts of longer pieces.
        """
        split = self.source.segmenter.split
        pieces = split(text)
        ids = self.source_vocabulary.encode(pieces)
        unknown_pieces = [piece for piece, token in zip(pieces, ids, strict=True) if token == UNK]
        unknown = set("".join(unknown_pieces)) - self._alphabet
        unreadable = set(_MISREAD_CHARACTER.findall(text))
        if unknown:
            unreadable.update(character for character in set(text) if unknown & {character, *"".join(split(character))})
        return unreadable

    def _encode_source(self, text: str) -> list[int]:
        return [*self.prompt_ids, *_encode(text, self.source.segmenter, self.source_vocabulary)]

    def _encode_target(self, text: str) -> list[int]:
        return _encode(text, self.target.segmenter, self.target_vocabulary)

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        text = "".join(self.target_vocabulary.decode(ids)).replace(_SPACE, " ").lstrip(" ")
        if source.plain[0][:1].isupper() and self._lacks_capital_of(text[:1]):
            text = capitalize(text, self.rules.target_language)
        text = self._localize_numbers(text, source)
        if not source.spans:
            return words_of(text)
        with_placeholders = _STAND_IN.sub(lambda stand_in: PLACEHOLDERS[int(stand_in[1]) - 1], text)
        chunks = words_of(_rejoin_placeholders(with_placeholders, source))
        return [word for chunk in chunks for word in split_chunk(chunk, pretokenized=self.pretokenized)]

    def _localize_numbers(self, translation: str, source: Masked) -> str:
        """Give the target's format to each number that the model read, however the model has written it."""
        for plain in filter(_SEPARATOR.search, source.plain):
            for start, end in literal_spans(plain):
                number = plain[start:end]
                if (localized := self.rules.localize_number(number, plain[:start], plain[end:])) != number:
                    translation = localized.join(_in_any_format(number).split(translation))
        return translation

    def _lacks_capital_of(self, letter: str) -> bool:
        """T5 has no `Ä` or `Ö`, so it begins a sentence with `öffnet`."""
        capital = letter.title()
        is_native = capital in self.target.segmenter.pieces and self.target_vocabulary.encode([capital]) != [UNK]
        return not self.pretokenized and letter.islower() and not is_native


def language_of_tag(piece: str) -> str | None:
    """Return `deu` for `>>deu<<`, which asks a multilingual Marian model for German, and None for other pieces."""
    return piece[2:-2] if piece.startswith(">>") and piece.endswith("<<") else None


def _in_any_format(number: str) -> regex.Pattern[str]:
    """Return a pattern for the same groups of digits as in `number`, with any marks between them."""
    groups = r"[.,'’\s]".join(regex.findall(r"\d+", number))
    return regex.compile(rf"(?<!\d[.,]?){groups}(?![.,]?\d)")


def _encode(text: str, segmenter: Segmenter, vocabulary: Vocabulary) -> list[int]:
    """Return the ids of a text, in which each placeholder is spelt as its stand-in and set apart from any word."""
    pieces = segmenter.split(_PLACEHOLDER_TOUCHING_WORD.sub(" ", text).translate(_STAND_INS))
    ids: list[int] = []
    for piece, token in zip(pieces, vocabulary.encode(pieces), strict=True):
        ids += _respell(piece, vocabulary) if token == UNK else [token]
    return ids


def _respell(piece: str, vocabulary: Vocabulary) -> list[int]:
    """Return smaller pieces for one that the segmenter has and the vocabulary lacks, as OPUS-MT's lacks `▁报告`."""
    spellings = map(vocabulary.encode, ([piece[0], piece[1:]], piece) if len(piece) > 1 else ())
    return next((ids for ids in spellings if UNK not in ids), [UNK])


def _rejoin_placeholders(translation: str, source: Masked) -> str:
    """Remove the spaces that set placeholders apart: beside a tag, and where one still has its old neighbour."""
    for placeholder, before, span, after in zip(
        PLACEHOLDERS, source.plain, source.spans, source.plain[1:], strict=False
    ):
        if word_before := _CLOSING_WORD.match(before):
            word = "" if is_tag(span) else word_before[0]
            translation = translation.replace(f"{word} {placeholder}", word + placeholder)
        if word_after := _OPENING_WORD.match(after):
            word = "" if is_tag(span) else word_after[0]
            translation = translation.replace(f"{placeholder} {word}", placeholder + word)
    for first, second, between in zip(PLACEHOLDERS, PLACEHOLDERS[1:], source.plain[1:-1], strict=False):
        if not between:
            translation = translation.replace(f"{first} {second}", first + second)
    return translation
