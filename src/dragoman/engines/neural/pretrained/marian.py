"""Marian, the family of the OPUS-MT models. One that writes several languages reads a tag such as `>>deu<<`."""

from collections.abc import Mapping
from itertools import product

import torch
from pydantic import BaseModel, PositiveInt, TypeAdapter
from torch import Tensor

from dragoman.engines.neural.pretrained.family import OUTPUT_TABLE, Family, Numbering, TableReader, Tables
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
_SHARED_TABLE = "model.shared.weight"
_ENCODER_TABLE = "model.encoder.embed_tokens.weight"
_DECODER_TABLE = "model.decoder.embed_tokens.weight"

# For each kind of sublayer: the name of its norm, and which of Marian's projections make up each of ours.
_SELF_ATTENTION = (
    "self_attn_layer_norm",
    {"query_key_value": [f"self_attn.{part}_proj" for part in "qkv"], "output": ["self_attn.out_proj"]},
)
_CROSS_ATTENTION = (
    "encoder_attn_layer_norm",
    {
        "query": ["encoder_attn.q_proj"],
        "key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
        "output": ["encoder_attn.out_proj"],
    },
)
_FEED_FORWARD = ("final_layer_norm", {"expand": ["fc1"], "output": ["fc2"]})
_SUBLAYERS = {
    "encoder": [_SELF_ATTENTION, _FEED_FORWARD],
    "decoder": [_SELF_ATTENTION, _CROSS_ATTENTION, _FEED_FORWARD],
}


class _Config(BaseModel):
    """These fields of `config.json` have the defaults of `transformers`, which may leave a default out of the file."""

    d_model: PositiveInt = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: str = "gelu"
    scale_embedding: bool = False
    tie_word_embeddings: bool = True
    share_encoder_decoder_embeddings: bool = True
    decoder_start_token_id: int = 58100


class _TokenizerConfig(BaseModel):
    source_lang: str | None = None
    target_lang: str | None = None
    separate_vocabs: bool = False


class Marian(Family):
    """Marian (Junczys-Dowmunt et al. 2018) is a post-norm Transformer with sinusoidal positions."""

    name = "marian"

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        config = _Config.model_validate(repository.config)
        self._config = config
        self.settings = {
            "width": config.d_model,
            "heads": config.encoder_attention_heads,
            "feed_forward": config.encoder_ffn_dim,
            "encoder_layers": config.encoder_layers,
            "decoder_layers": config.decoder_layers,
        }
        self.dialect = {
            "norm_first": False,
            "biases": True,
            "activation": self.translate_activation(config.activation_function),
            "decoder_heads": config.decoder_attention_heads,
            "decoder_feed_forward": config.decoder_ffn_dim,
        }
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

    def tables(self, weights: Mapping[str, Tensor]) -> Tables:
        config = self._config
        reader = TableReader(weights, self.repository.name)
        scale = 1 if config.scale_embedding else config.d_model**-0.5
        source_names = [_ENCODER_TABLE, _SHARED_TABLE]
        target_names = [_DECODER_TABLE, _SHARED_TABLE]
        if config.share_encoder_decoder_embeddings and config.tie_word_embeddings:
            source_names = [_SHARED_TABLE, _ENCODER_TABLE, _DECODER_TABLE, OUTPUT_TABLE]
            target_names = source_names
        output = reader.read_output(target_names, 1, tied=config.tie_word_embeddings)
        bias = weights["final_logits_bias"][0] if "final_logits_bias" in weights else torch.zeros(len(output))
        return Tables(reader.read(source_names, scale), reader.read([*target_names, OUTPUT_TABLE], scale), output, bias)

    def stacks(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for stack, sublayers in _SUBLAYERS.items():
            for index, (norm, projections) in enumerate(sublayers * self.settings[f"{stack}_layers"]):
                layer = f"model.{stack}.layers.{index // len(sublayers)}"
                for parameter in ("weight", "bias"):
                    state[f"{stack}.norms.{index}.{parameter}"] = weights[f"{layer}.{norm}.{parameter}"]
                    for name, parts in projections.items():
                        fused = torch.cat([weights[f"{layer}.{part}.{parameter}"] for part in parts])
                        state[f"{stack}.mixers.{index}.{name}.{parameter}"] = fused
        return state


def _split_languages(declared: str | None) -> list[str]:
    """OPUS-MT joins the languages of one side with a plus, as in `cat+oci+spa`."""
    return declared.split("+") if declared else []
