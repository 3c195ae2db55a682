"""T5 (Raffel et al. 2020), version 1.1 and Flan-T5 included. A prompt in English names the task."""

import re
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, PositiveInt

from dragoman.core.kernels import Array
from dragoman.engines.neural.pretrained.family import OUTPUT_TABLE, Family, Numbering, TableReader, Tables
from dragoman.engines.neural.pretrained.repository import Repository
from dragoman.formats.languages import Direction, english_name

_TASK = re.compile("translation_(.+)_to_(.+)")
_UNKNOWN_ID = 2
_SUBLAYERS = {
    "encoder": ("SelfAttention", "DenseReluDense"),
    "decoder": ("SelfAttention", "EncDecAttention", "DenseReluDense"),
}


class _Task(BaseModel):
    prefix: str = ""


class _Config(BaseModel):
    """These fields of `config.json` have the defaults of `transformers`, which may leave a default out of the file."""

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
    """T5 is a pre-norm Transformer with RMSNorm, relative position biases, and one vocabulary for both sides."""

    name = "t5"

    def __init__(self, repository: Repository) -> None:
        super().__init__(repository)
        config = _Config.model_validate(repository.config)
        self._config = config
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
            "activation": self.translate_activation(activation),
            "gated": config.feed_forward_proj.startswith("gated-"),
            "head_width": config.d_kv,
            "distance_buckets": config.relative_attention_num_buckets,
            "distance_reach": config.relative_attention_max_distance,
        }
        segmenter = repository.read_segmenter("spiece.model", "tokenizer.json")
        specials = (_UNKNOWN_ID, config.decoder_start_token_id or 0, config.eos_token_id)
        self.source = Numbering(segmenter, segmenter.pieces, *specials)
        self.target = self.source
        self._prompts: dict[Direction, str] = {}
        for task_name, task in (config.task_specific_params or {}).items():
            if languages := _TASK.fullmatch(task_name):
                self._prompts[Direction(*languages.groups())] = task.prefix

    def directions(self) -> list[Direction]:
        return list(self._prompts)

    def knows(self, direction: Direction) -> bool:
        return not self._prompts or self._declared_prompt(direction) is not None

    def prompt(self, direction: Direction) -> list[str]:
        prompt = self._declared_prompt(direction)
        if prompt is None:
            prompt = f"translate {english_name(direction.source)} to {english_name(direction.target)}:"
        return self.source.segmenter.split(prompt.strip())

    def _declared_prompt(self, wanted: Direction) -> str | None:
        return next((prompt for declared, prompt in self._prompts.items() if wanted.matches(declared)), None)

    def tables(self, weights: Mapping[str, Array]) -> Tables:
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
        return Tables(embeddings, embeddings, output, np.zeros(len(output), np.float32))

    def stacks(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        state: dict[str, Array] = {}
        for stack, sublayers in _SUBLAYERS.items():
            for index in range(self.settings[f"{stack}_layers"] * len(sublayers)):
                layer, position = divmod(index, len(sublayers))
                prefix = f"{stack}.block.{layer}.layer.{position}"
                state[f"{stack}.norms.{index}.weight"] = weights[f"{prefix}.layer_norm.weight"]
                for name, weight in self._read_sublayer(weights, prefix, sublayers[position]).items():
                    state[f"{stack}.mixers.{index}.{name}.weight"] = weight
            state[f"{stack}.final_norm.weight"] = weights[f"{stack}.final_layer_norm.weight"]
            first_attention = f"{stack}.block.0.layer.0.SelfAttention"
            state[f"{stack}.distance_bias.weight"] = weights[f"{first_attention}.relative_attention_bias.weight"]
        return state

    def _read_sublayer(self, weights: Mapping[str, Array], prefix: str, sublayer: str) -> dict[str, Array]:
        """Return the projections of one attention or feed-forward sublayer, fused as ours are."""

        def read(*names: str) -> list[Array]:
            return [weights[f"{prefix}.{sublayer}.{name}.weight"] for name in names]

        if sublayer == "DenseReluDense":
            *expand, output = read("wi_0", "wi_1", "wo") if self.dialect["gated"] else read("wi", "wo")
            return {"expand": np.concatenate(expand), "output": output}
        query, key, value, output = read("q", "k", "v", "o")
        query *= self._config.d_kv**0.5  # our attention divides by this, and T5's does not
        if sublayer == "SelfAttention":
            return {"query_key_value": np.concatenate([query, key, value]), "output": output}
        return {"query": query, "key_value": np.concatenate([key, value]), "output": output}
