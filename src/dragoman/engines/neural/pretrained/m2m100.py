"""M2M-100 (Fan et al. 2021), and NLLB (NLLB Team 2022), which is the same network with another tokeniser."""

import re
from itertools import permutations

from pydantic import BaseModel, TypeAdapter

from dragoman.core.errors import DragomanError
from dragoman.engines.neural.pretrained.bart import BartConfig, BartFamily
from dragoman.engines.neural.pretrained.family import Numbering
from dragoman.engines.neural.pretrained.repository import Repository
from dragoman.formats.languages import Direction, closest_language
from dragoman.text.piece_pipeline import Segmenter

_VOCABULARY = "vocab.json"
_TOKENIZER = "tokenizer.json"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_M2M_LANGUAGES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he
hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl
no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi
yo zh zu"""
"""In the order of their ids, which follow the vocabulary's. The model's files need not list them."""
_NLLB_TAG = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
_END_ID = 2
_UNKNOWN_ID = 3


class _AddedToken(BaseModel):
    id: int
    content: str


class M2M100(BartFamily):
    """A pre-norm Transformer. The source's tag opens the source, and the decoder reads the target's after its start.

    The tags are spelt as Marian's are, such as `>>de<<`, so that search knows not to write them.
    """

    name = "m2m_100"

    def __init__(self, repository: Repository) -> None:
        config = BartConfig.model_validate(repository.config)
        super().__init__(repository, config, norm_first=True)
        self.dialect |= {"fairseq_positions": True, "tag_follows_bos": True}
        segmenter, pieces, self._tag_ids = self._read_m2m() if repository.has(_VOCABULARY) else self._read_nllb()
        pieces = {piece: token for piece, token in pieces.items() if piece not in _SPECIALS}
        pieces |= {f">>{language}<<": token for language, token in self._tag_ids.items()}
        self.source = Numbering(segmenter, pieces, _UNKNOWN_ID, config.decoder_start_token_id, _END_ID)
        self.target = self.source

    def _read_m2m(self) -> tuple[Segmenter, dict[str, int], dict[str, int]]:
        """Return the segmenter, and the ids of the pieces and of the languages."""
        repository = self.repository
        with repository.explaining_damage(_VOCABULARY):
            pieces = TypeAdapter(dict[str, int]).validate_python(repository.read_json(_VOCABULARY))
        tokenizer = repository.read_json(_TOKENIZER_CONFIG) if repository.has(_TOKENIZER_CONFIG) else {}
        if tokenizer.get("language_codes", "m2m100") != "m2m100":
            raise DragomanError(f"{repository.name} has other languages than M2M-100's, which dragoman does not know.")
        tag_ids = {language: token for token, language in enumerate(_M2M_LANGUAGES.split(), len(pieces))}
        return repository.read_segmenter("sentencepiece.bpe.model"), pieces, tag_ids

    def _read_nllb(self) -> tuple[Segmenter, dict[str, int], dict[str, int]]:
        repository = self.repository
        segmenter = repository.read_segmenter(_TOKENIZER)
        with repository.explaining_damage(_TOKENIZER):
            added = TypeAdapter(list[_AddedToken]).validate_python(repository.read_json(_TOKENIZER)["added_tokens"])
        tag_ids = {token.content: token.id for token in added if _NLLB_TAG.fullmatch(token.content)}
        return segmenter, {piece: token for piece, token in segmenter.pieces.items() if piece not in tag_ids}, tag_ids

    def directions(self) -> list[Direction]:
        return [Direction(source, target) for source, target in permutations(self._tag_ids, 2)]

    def knows(self, direction: Direction) -> bool:
        return all(closest_language(language, self._tag_ids) for language in (direction.source, direction.target))

    def prompt(self, direction: Direction) -> list[str]:
        return [self._tag_for(direction.source)]

    def start(self, direction: Direction) -> str:
        return self._tag_for(direction.target)

    def _tag_for(self, language: str) -> str:
        if known := closest_language(language, self._tag_ids):
            return f">>{known}<<"
        raise DragomanError(
            f"{self.repository.name} has no tag for {language}. Name the nearest language that it has in its place."
        )
