"""Marian, the family of the OPUS-MT models. One that writes several languages reads a tag such as `>>deu<<`."""

from itertools import product

from pydantic import BaseModel, TypeAdapter

from dragoman.engines.neural.pretrained.bart import BartConfig, BartFamily
from dragoman.engines.neural.pretrained.family import Numbering
from dragoman.engines.neural.pretrained.repository import Repository
from dragoman.formats.languages import (
    Direction,
    closest_language,
    covers_language,
    is_one_language,
    language_distance,
    one_per_language,
)
from dragoman.text.piece_pipeline import language_of_tag

_TOKENIZER_CONFIG = "tokenizer_config.json"
_UNKNOWN = "<unk>"
_END = "</s>"
_PADDING = "<pad>"


class _Config(BartConfig):
    """Marian's own defaults."""

    activation_function: str = "gelu"
    scale_embedding: bool = False
    decoder_start_token_id: int = 58100


class _TokenizerConfig(BaseModel):
    source_lang: str | None = None
    target_lang: str | None = None
    separate_vocabs: bool = False


class Marian(BartFamily):
    """Marian (Junczys-Dowmunt et al. 2018) is a post-norm Transformer with sinusoidal positions."""

    name = "marian"

    def __init__(self, repository: Repository) -> None:
        config = _Config.model_validate(repository.config)
        super().__init__(repository, config, norm_first=False)
        with repository.explaining_damage(_TOKENIZER_CONFIG):
            fields = repository.read_json(_TOKENIZER_CONFIG) if repository.has(_TOKENIZER_CONFIG) else {}
            tokenizer = _TokenizerConfig.model_validate(fields)
        target_vocabulary = "target_vocab.json" if tokenizer.separate_vocabs else "vocab.json"
        source_start = None if tokenizer.separate_vocabs else config.decoder_start_token_id
        self.target = self._read_numbering("target.spm", target_vocabulary, config.decoder_start_token_id)
        self.source = self._read_numbering("source.spm", "vocab.json", source_start)
        self._tags = {language: piece for piece in self.source.pieces if (language := language_of_tag(piece))}
        self._sources = _split_languages(tokenizer.source_lang)
        self._targets = one_per_language(self._tags) or _split_languages(tokenizer.target_lang)

    def _read_numbering(self, segmenter_file: str, vocabulary_file: str, start: int | None) -> Numbering:
        with self.repository.explaining_damage(vocabulary_file):
            pieces = TypeAdapter(dict[str, int]).validate_python(self.repository.read_json(vocabulary_file))
            unknown = pieces.pop(_UNKNOWN)
            end = pieces.pop(_END)
        pieces.pop(_PADDING, None)
        segmenter = self.repository.read_segmenter(segmenter_file)
        return Numbering(segmenter, pieces, unknown, end if start is None else start, end)

    def directions(self) -> list[Direction]:
        pairs = list(product(self._sources, self._targets))
        return [Direction(source, target) for source, target in pairs if source != target or len(pairs) == 1]

    def knows(self, direction: Direction) -> bool:
        reads = not self._sources or any(covers_language(source, direction.source) for source in self._sources)
        return reads and self._writes(direction.target)

    def _writes(self, language: str) -> bool:
        if self._tags:
            return self._tag_for(language) is not None
        matches = (
            language_distance(language, target) is not None or not is_one_language(target) for target in self._targets
        )
        return not self._targets or any(matches)

    def prompt(self, direction: Direction) -> list[str]:
        tag = self._tag_for(direction.target)
        return [tag] if tag else []

    def _tag_for(self, language: str) -> str | None:
        code = language if language in self._tags else closest_language(language, self._targets)
        return self._tags.get(code) if code else None


def _split_languages(declared: str | None) -> list[str]:
    """OPUS-MT joins the languages of one side with a plus, as in `cat+oci+spa`."""
    return declared.split("+") if declared else []
