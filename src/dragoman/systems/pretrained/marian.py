"""Marian, the family of the OPUS-MT models. One that writes several languages reads a tag such as `>>deu<<`."""

from collections.abc import Mapping
from functools import partial

import torch
from pydantic import BaseModel, PositiveInt, TypeAdapter
from torch import Tensor

from dragoman.formats.languages import Direction, distance, is_one_language
from dragoman.systems.pretrained.family import Family, Numbering, Tables, scaled_table
from dragoman.systems.pretrained.repository import Repository
from dragoman.text.piece_pipeline import language_of_tag

_TOKENIZER_CONFIG = "tokenizer_config.json"
_UNKNOWN, _END, _PADDING = "<unk>", "</s>", "<pad>"

# For each kind of mixer: the name of its norm, and which of their projections make up each of ours.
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
_MIXERS = {"encoder": [_SELF_ATTENTION, _FEED_FORWARD], "decoder": [_SELF_ATTENTION, _CROSS_ATTENTION, _FEED_FORWARD]}


class _Config(BaseModel):
    """With the defaults of `transformers`, which may leave a default out of the file."""

    d_model: PositiveInt = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: str = "gelu"
    scale_embedding: bool = False
    decoder_start_token_id: int = 58100


class _TokenizerConfig(BaseModel):
    source_lang: str | None = None
    target_lang: str | None = None
    separate_vocabs: bool = False


class Marian(Family):
    name = "marian"

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        config = self._config = _Config.model_validate(repository.config)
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
            "activation": self.curve(config.activation_function),
            "decoder_heads": config.decoder_attention_heads,
            "decoder_feed_forward": config.decoder_ffn_dim,
        }
        with repository.explaining_damage(_TOKENIZER_CONFIG):
            fields = repository.read_json(_TOKENIZER_CONFIG) if repository.find(_TOKENIZER_CONFIG) else {}
            self._text = _TokenizerConfig.model_validate(fields)
        target_vocabulary = "target_vocab.json" if self._text.separate_vocabs else "vocab.json"
        self.target = self._numbering("target.spm", target_vocabulary, config.decoder_start_token_id)
        self.source = self._numbering(
            "source.spm", "vocab.json", None if self._text.separate_vocabs else self.target.start
        )
        self._tags = {language: piece for piece in self.source.pieces if (language := language_of_tag(piece))}

    def _numbering(self, segmenter: str, vocabulary: str, start: int | None) -> Numbering:
        with self.repository.explaining_damage(vocabulary):
            pieces = TypeAdapter(dict[str, int]).validate_python(self.repository.read_json(vocabulary))
            unknown, end = pieces.pop(_UNKNOWN), pieces.pop(_END)
        pieces.pop(_PADDING, None)
        return Numbering(
            self.repository.read_segmenter(segmenter), pieces, unknown, end if start is None else start, end
        )

    def directions(self) -> list[Direction]:
        source, target = self._text.source_lang, self._text.target_lang
        return [Direction(source, one) for one in self._tags or [target] if source and one]

    def knows(self, direction: Direction) -> bool:
        source, target = self._text.source_lang, self._text.target_lang
        writes = bool(self.prompt(direction)) if self._tags else _may_be(target, direction.target)
        return writes and _may_be(source, direction.source)

    def prompt(self, direction: Direction) -> list[str]:
        near = [(gap, tag) for name, tag in self._tags.items() if (gap := distance(direction.target, name)) is not None]
        return [min(near)[1]] if near else []

    def tables(self, weights: Mapping[str, Tensor]) -> Tables:
        table, scale = (
            partial(scaled_table, weights, known={}),
            1 if self._config.scale_embedding else self._config.d_model**-0.5,
        )
        source, target = (f"model.{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))
        shared = "model.shared.weight"
        output = table(["lm_head.weight", target, shared], 1)
        bias = weights["final_logits_bias"][0] if "final_logits_bias" in weights else torch.zeros(len(output))
        return Tables(table([source, shared], scale), table([target, shared, "lm_head.weight"], scale), output, bias)

    def stacks(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        ours: dict[str, Tensor] = {}
        for stack, mixers in _MIXERS.items():
            for index, (norm, projections) in enumerate(mixers * self.settings[f"{stack}_layers"]):
                layer = f"model.{stack}.layers.{index // len(mixers)}"
                for kind in ("weight", "bias"):
                    ours[f"{stack}.norms.{index}.{kind}"] = weights[f"{layer}.{norm}.{kind}"]
                    for name, parts in projections.items():
                        joined = torch.cat([weights[f"{layer}.{part}.{kind}"] for part in parts])
                        ours[f"{stack}.mixers.{index}.{name}.{kind}"] = joined
        return ours


def _may_be(declared: str | None, wanted: str) -> bool:
    """A model may declare a group, such as `gem` or `ROMANCE`, whose members its files do not list."""
    return not declared or not is_one_language(declared) or distance(wanted, declared) is not None
