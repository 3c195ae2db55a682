"""The layout of weights that `transformers` took from BART, and that Marian, M2M-100 and NLLB all have."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, PositiveInt

from dragoman.core.kernels import Array
from dragoman.engines.neural.pretrained.family import OUTPUT_TABLE, Family, TableReader, Tables
from dragoman.engines.neural.pretrained.repository import Repository

_SHARED_TABLE = "model.shared.weight"
_ENCODER_TABLE = "model.encoder.embed_tokens.weight"
_DECODER_TABLE = "model.decoder.embed_tokens.weight"

# For each kind of sublayer: the name of its norm, and which of BART's projections make up each of ours.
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


class BartConfig(BaseModel):
    """These fields of `config.json` have the defaults of `transformers`, which may leave a default out of the file."""

    d_model: PositiveInt = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    activation_function: str = "relu"
    scale_embedding: bool = True
    tie_word_embeddings: bool = True
    share_encoder_decoder_embeddings: bool = True
    decoder_start_token_id: int = 2


class BartFamily(Family):
    """A family of Transformers with biases, LayerNorm and sinusoidal positions."""

    def __init__(self, repository: Repository, config: BartConfig, *, norm_first: bool) -> None:
        super().__init__(repository)
        self._config = config
        self.settings = {
            "width": config.d_model,
            "heads": config.encoder_attention_heads,
            "feed_forward": config.encoder_ffn_dim,
            "encoder_layers": config.encoder_layers,
            "decoder_layers": config.decoder_layers,
        }
        self.dialect = {
            "norm_first": norm_first,
            "biases": True,
            "activation": self.translate_activation(config.activation_function),
            "decoder_heads": config.decoder_attention_heads,
            "decoder_feed_forward": config.decoder_ffn_dim,
        }

    def tables(self, weights: Mapping[str, Array]) -> Tables:
        config = self._config
        reader = TableReader(weights, self.repository.name)
        scale = 1 if config.scale_embedding else config.d_model**-0.5
        source_names = [_ENCODER_TABLE, _SHARED_TABLE]
        target_names = [_DECODER_TABLE, _SHARED_TABLE]
        if config.share_encoder_decoder_embeddings and config.tie_word_embeddings:
            source_names = [_SHARED_TABLE, _ENCODER_TABLE, _DECODER_TABLE, OUTPUT_TABLE]
            target_names = source_names
        output = reader.read_output(target_names, 1, tied=config.tie_word_embeddings)
        bias = weights["final_logits_bias"][0] if "final_logits_bias" in weights else np.zeros(len(output), np.float32)
        return Tables(reader.read(source_names, scale), reader.read([*target_names, OUTPUT_TABLE], scale), output, bias)

    def stacks(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        state: dict[str, Array] = {}
        for stack, sublayers in _SUBLAYERS.items():
            for index, (norm, projections) in enumerate(sublayers * self.settings[f"{stack}_layers"]):
                layer = f"model.{stack}.layers.{index // len(sublayers)}"
                for parameter in ("weight", "bias"):
                    state[f"{stack}.norms.{index}.{parameter}"] = weights[f"{layer}.{norm}.{parameter}"]
                    for name, parts in projections.items():
                        fused = np.concatenate([weights[f"{layer}.{part}.{parameter}"] for part in parts])
                        state[f"{stack}.mixers.{index}.{name}.{parameter}"] = fused
            if self.dialect["norm_first"]:
                for parameter in ("weight", "bias"):
                    state[f"{stack}.final_norm.{parameter}"] = weights[f"model.{stack}.layer_norm.{parameter}"]
        return state
