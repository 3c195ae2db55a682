"""The export of a Transformer to CTranslate2's format, with the files that its text pipeline needs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder
from dragoman.core.vocabulary import BOS, EOS, UNK
from dragoman.engines.neural.folder import pipeline_files
from dragoman.engines.neural.model import NeuralModel
from dragoman.formats.ctranslate2 import serialize_model
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.attention import CrossAttention, SelfAttention
from dragoman.nn.mixers.feed_forward import FeedForward
from dragoman.nn.positions import sinusoids
from dragoman.nn.stack import Norm, Stack
from dragoman.store.layout import TEXT
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.subwords.bpe import marked
from dragoman.text.token_lines import SPECIAL_NAMES, token_names

Variables = Iterator[tuple[str, np.ndarray]]
"""Arrays under CTranslate2's names for them."""

_MAX_POSITIONS = 2048
_ACTIVATIONS = {"relu": 0, "gelu_tanh": 1, "swish": 2, "gelu": 3}
_SCOPE_BY_MIXER = {SelfAttention: "self_attention", CrossAttention: "attention", FeedForward: "ffn"}


def export_ctranslate2(model: NeuralModel, folder: Path) -> None:
    """Write `model` as a new CTranslate2 model `folder`, whole or not at all."""
    if model.manifest.settings.units == "words":
        raise DragomanError("CTranslate2 could not replace this model's unknown words. Export one that has subwords.")
    if model.manifest.dialect.tag_follows_bos:
        raise DragomanError("M2M-100 and NLLB cannot be exported. CTranslate2 has a converter of its own for them.")
    pipeline = model.pipeline
    target_names = token_names(pipeline, pipeline.target_vocabulary)[: pipeline.target_tokens]
    config = {
        "add_source_bos": False,
        "add_source_eos": True,
        "bos_token": SPECIAL_NAMES[BOS],
        "decoder_start_token": SPECIAL_NAMES[BOS],
        "eos_token": SPECIAL_NAMES[EOS],
        "unk_token": SPECIAL_NAMES[UNK],
        "layer_norm_epsilon": model.manifest.dialect.norm_epsilon,
    }
    files = {name: content for name, content in pipeline_files(pipeline).items() if name != TEXT}
    files |= {
        "config.json": json.dumps(config, indent=2),
        "source_vocabulary.json": json.dumps(token_names(pipeline, pipeline.source_vocabulary), indent=0),
        "target_vocabulary.json": json.dumps(target_names, indent=0),
    }
    if isinstance(pipeline, BpePipeline):
        files["bpe.vocabulary"] = "".join(f"{marked(piece)} 1\n" for piece in pipeline.subwords.source_pieces)
    with atomic_folder(folder) as partial:
        for name, content in files.items():
            (partial / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with (partial / "model.bin").open("wb") as stream:
            stream.writelines(serialize_model(dict(_network_variables(model))))


def _network_variables(model: NeuralModel) -> Variables:
    network = model.network
    config = model.manifest.dialect
    source_embedding = network.source_embedding or network.embedding
    target_table = _to_numpy(network.embedding.weight[: network.target_tokens])
    shares_table = source_embedding is network.embedding and len(target_table) == len(source_embedding.weight)
    decoder_table = target_table
    if network.start_id != BOS:  # the exported decoder starts from BOS, which must then embed as the language's tag
        decoder_table = target_table.copy()
        decoder_table[BOS] = _to_numpy(network.embedding.weight[network.start_id])
    yield "decoder/embeddings/weight", decoder_table
    yield "encoder/embeddings_0/weight", target_table if shares_table else _to_numpy(source_embedding.weight)
    yield "decoder/projection/weight", target_table if config.tied_output else _to_numpy(network.output_weight)
    if network.output_bias is not None:
        yield "decoder/projection/bias", _to_numpy(network.output_bias)
    for scope, stack in (("encoder", network.encoder), ("decoder", network.decoder)):
        assert isinstance(stack, Stack)
        yield f"{scope}/activation", np.array(_ACTIVATIONS[config.activation], np.int8)
        yield from _scoped(scope, _stack_variables(stack, network.embedding))


def _stack_variables(stack: Stack, embedding: Embedding) -> Variables:
    first = stack.mixers[0]
    assert isinstance(first, SelfAttention)
    yield "num_heads", np.array(first.attend.heads, np.int16)
    yield "pre_norm", np.array(stack.final_norm is not None, np.int8)
    yield "scale_embeddings", np.array(True, np.int8)
    if embedding.positions:
        table = sinusoids(_MAX_POSITIONS, embedding.weight.shape[1], embedding.weight.device)
        yield "position_encodings/encodings", _to_numpy(table[:_MAX_POSITIONS])
    if stack.final_norm:
        yield from _scoped("layer_norm", _norm_variables(stack.final_norm))
    layer = -1
    for norm, mixer in zip(stack.norms, stack.mixers, strict=True):
        assert isinstance(norm, Norm)
        if isinstance(mixer, SelfAttention):  # each layer begins with one
            layer += 1
        scope = f"layer_{layer}/{_SCOPE_BY_MIXER[type(mixer)]}"
        yield from _scoped(f"{scope}/layer_norm", _norm_variables(norm))
        yield from _scoped(scope, _mixer_variables(mixer))
        if stack.distance_bias and isinstance(mixer, SelfAttention):
            yield f"{scope}/relative_attention_bias", _to_numpy(stack.distance_bias.weight)
            yield f"{scope}/relative_attention_max_distance", np.array(len(stack.distance_bias.buckets) // 2, np.int32)


def _mixer_variables(mixer: nn.Module) -> Variables:
    """Yield a block's projections, which CTranslate2 numbers in the order that ours has them."""
    if isinstance(mixer, SelfAttention | CrossAttention):
        yield "queries_scale", np.array((mixer.attend.width / mixer.attend.heads) ** -0.5, np.float32)
    linears = [layer for layer in mixer.children() if isinstance(layer, nn.Linear)]
    for index, linear in enumerate(linears):
        # A gated activation's two input projections are fused here, and apart there.
        is_gated = index == 0 and isinstance(mixer, FeedForward) and mixer.activation.gated
        suffixes = ("", "_noact") if is_gated else ("",)
        for name, parameter in linear.named_parameters():
            for suffix, chunk in zip(suffixes, parameter.chunk(len(suffixes)), strict=True):
                yield f"linear_{index}{suffix}/{name}", _to_numpy(chunk)


def _norm_variables(norm: Norm) -> Variables:
    yield "gamma", _to_numpy(norm.weight)
    if norm.bias is not None:
        yield "beta", _to_numpy(norm.bias)


def _scoped(scope: str, variables: Variables) -> Variables:
    return ((f"{scope}/{name}", array) for name, array in variables)


def _to_numpy(tensor: Tensor) -> np.ndarray[Any, Any]:
    return tensor.detach().numpy()
