"""T5 (Raffel et al. 2020), version 1.1 and Flan-T5 included. A prompt in English names the task."""

import re
from collections.abc import Mapping

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor

from dragoman.formats.languages import Direction, english_name
from dragoman.systems.pretrained.family import OUTPUT_TABLE, Family, Numbering, TableReader, Tables
from dragoman.systems.pretrained.repository import Repository

_TASK = re.compile("translation_(.+)_to_(.+)")
_UNKNOWN = 2


class _Task(BaseModel):
    prefix: str = ""


class _Config(BaseModel):
    """With the defaults of `transformers`, which may leave a default out of the file."""

    d_model: PositiveInt = 512
    d_kv: PositiveInt = 64
    d_ff: int = 2048
    num_heads: int = 8
    num_layers: int = 6
    num_decoder_layers: int | None = None
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: str = "relu"
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None
    decoder_start_token_id: int | None = 0
    eos_token_id: int = 1
    task_specific_params: dict[str, _Task] | None = None


class T5(Family):
    name = "t5"

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        config = self._config = _Config.model_validate(repository.config)
        activation = config.feed_forward_proj.replace("gated-gelu", "gelu_new").removeprefix("gated-")
        self.settings = {
            "width": config.d_model,
            "heads": config.num_heads,
            "feed_forward": config.d_ff,
            "encoder_layers": config.num_layers,
            "decoder_layers": config.num_decoder_layers or config.num_layers,
            "label_smoothing": 0,
        }
        self.dialect = {
            "centred_norm": False,
            "norm_epsilon": config.layer_norm_epsilon,
            "activation": self.curve(activation),
            "gated": config.feed_forward_proj.startswith("gated-"),
            "head_width": config.d_kv,
            "distance_buckets": config.relative_attention_num_buckets,
            "distance_reach": config.relative_attention_max_distance,
        }
        segmenter = repository.read_segmenter("spiece.model", "tokenizer.json")
        specials = (_UNKNOWN, config.decoder_start_token_id or 0, config.eos_token_id)
        self.source = self.target = Numbering(segmenter, segmenter.pieces, *specials)
        tasks = ((_TASK.fullmatch(name), task) for name, task in (config.task_specific_params or {}).items())
        self._prompts = {Direction(*found.groups()): task.prefix for found, task in tasks if found}

    def directions(self) -> list[Direction]:
        return list(self._prompts)

    def knows(self, direction: Direction) -> bool:
        return not self._prompts or self._declared_prompt(direction) is not None

    def prompt(self, direction: Direction) -> list[str]:
        usual = f"translate {english_name(direction.source)} to {english_name(direction.target)}:"
        declared = self._declared_prompt(direction)
        return self.source.segmenter.split((usual if declared is None else declared).strip())

    def _declared_prompt(self, wanted: Direction) -> str | None:
        return next((prompt for known, prompt in self._prompts.items() if wanted.matches(known)), None)

    def tables(self, weights: Mapping[str, Tensor]) -> Tables:
        config = self._config
        reader = TableReader(weights, self.repository.name)
        scale = config.d_model**-0.5
        # Version 1.1 has an output table of its own, and does not scale its outputs. `transformers` 4 records that as
        # untied embeddings. Release 5 calls the embeddings of every T5 tied, and records only the scaling.
        scales_output = (
            config.tie_word_embeddings if config.scale_decoder_outputs is None else config.scale_decoder_outputs
        )
        tied = config.tie_word_embeddings and scales_output
        names = ["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
        embeddings = reader.read([*names, OUTPUT_TABLE] if tied else names, scale)
        output = reader.read_output(names, scale if scales_output else 1, tied=tied)
        return Tables(embeddings, embeddings, output, torch.zeros(len(output)))

    def stacks(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        ours: dict[str, Tensor] = {}
        for stack, mixers in (("encoder", _ENCODER_MIXERS), ("decoder", _DECODER_MIXERS)):
            for index in range(self.settings[f"{stack}_layers"] * len(mixers)):
                layer, place = divmod(index, len(mixers))
                theirs = f"{stack}.block.{layer}.layer.{place}"
                ours[f"{stack}.norms.{index}.weight"] = weights[f"{theirs}.layer_norm.weight"]
                for name, weight in self._mixer(weights, theirs, mixers[place]).items():
                    ours[f"{stack}.mixers.{index}.{name}.weight"] = weight
            ours[f"{stack}.final_norm.weight"] = weights[f"{stack}.final_layer_norm.weight"]
            first_attention = f"{stack}.block.0.layer.0.SelfAttention"
            ours[f"{stack}.distance_bias.weight"] = weights[f"{first_attention}.relative_attention_bias.weight"]
        return ours

    def _mixer(self, weights: Mapping[str, Tensor], place: str, kind: str) -> dict[str, Tensor]:
        def read(*names: str) -> list[Tensor]:
            return [weights[f"{place}.{kind}.{name}.weight"] for name in names]

        if kind == "DenseReluDense":
            *expand, output = read("wi_0", "wi_1", "wo") if self.dialect["gated"] else read("wi", "wo")
            return {"expand": torch.cat(expand), "output": output}
        query, key, value, output = read(*"qkvo")
        query *= self._config.d_kv**0.5  # our attention divides by this, and T5's does not
        if kind == "SelfAttention":
            return {"query_key_value": torch.cat([query, key, value]), "output": output}
        return {"query": query, "key_value": torch.cat([key, value]), "output": output}


_ENCODER_MIXERS = ("SelfAttention", "DenseReluDense")
_DECODER_MIXERS = ("SelfAttention", "EncDecAttention", "DenseReluDense")
