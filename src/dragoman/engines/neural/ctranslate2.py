"""A model in the form that CTranslate2 loads, with the files that its text needs."""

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
from dragoman.formats.ctranslate2 import model_bytes
from dragoman.nn.embedding import Embedding
from dragoman.nn.mixers.attention import CrossAttention, SelfAttention
from dragoman.nn.mixers.feed_forward import FeedForward
from dragoman.nn.positions import sinusoids
from dragoman.nn.stack import Norm, Stack
from dragoman.store.layout import TEXT
from dragoman.text.bpe import marked
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.token_lines import SPECIAL_NAMES, token_names

Variables = Iterator[tuple[str, np.ndarray]]

_POSITIONS = 2048
_ACTIVATIONS = {"relu": 0, "gelu_tanh": 1, "swish": 2, "gelu": 3}
_BLOCKS = {SelfAttention: "self_attention", CrossAttention: "attention", FeedForward: "ffn"}


def export_ctranslate2(model: NeuralModel, folder: Path) -> None:
    if model.manifest.settings.units == "words":
        raise DragomanError("CTranslate2 could not replace this model's unknown words. Export one that has subwords.")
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
            stream.writelines(model_bytes(dict(_network_variables(model))))


def _network_variables(model: NeuralModel) -> Variables:
    network, dialect = model.network, model.manifest.dialect
    source = network.source_embedding or network.embedding
    target = _array(network.embedding.weight[: network.target_tokens])
    one_table = source is network.embedding and len(target) == len(source.weight)
    read = target
    if network.start_id != BOS:
        (read := target.copy())[BOS] = _array(network.embedding.weight[network.start_id])
    yield "decoder/embeddings/weight", read
    yield "encoder/embeddings_0/weight", target if one_table else _array(source.weight)
    yield "decoder/projection/weight", target if dialect.tied_output else _array(network.output_weight)
    if network.output_bias is not None:
        yield "decoder/projection/bias", _array(network.output_bias)
    for scope, stack in (("encoder", network.encoder), ("decoder", network.decoder)):
        assert isinstance(stack, Stack)
        yield f"{scope}/activation", np.array(_ACTIVATIONS[dialect.activation], np.int8)
        yield from _scoped(scope, _stack_variables(stack, network.embedding))


def _stack_variables(stack: Stack, embedding: Embedding) -> Variables:
    first = stack.mixers[0]
    assert isinstance(first, SelfAttention)
    yield "num_heads", np.array(first.attend.heads, np.int16)
    yield "pre_norm", np.array(stack.final_norm is not None, np.int8)
    yield "scale_embeddings", np.array(True, np.int8)
    if embedding.positions:
        table = sinusoids(_POSITIONS, embedding.weight.shape[1], embedding.weight.device)
        yield "position_encodings/encodings", _array(table[:_POSITIONS])
    if stack.final_norm:
        yield from _scoped("layer_norm", _norm_variables(stack.final_norm))
    layer = -1
    for norm, mixer in zip(stack.norms, stack.mixers, strict=True):
        assert isinstance(norm, Norm)
        layer += isinstance(mixer, SelfAttention)
        scope = f"layer_{layer}/{_BLOCKS[type(mixer)]}"
        yield from _scoped(f"{scope}/layer_norm", _norm_variables(norm))
        yield from _scoped(scope, _mixer_variables(mixer))
        if stack.distance_bias and isinstance(mixer, SelfAttention):
            yield f"{scope}/relative_attention_bias", _array(stack.distance_bias.weight)
            yield f"{scope}/relative_attention_max_distance", np.array(len(stack.distance_bias.buckets) // 2, np.int32)


def _mixer_variables(mixer: nn.Module) -> Variables:
    """CTranslate2 numbers a block's projections in the order that ours has them."""
    if isinstance(mixer, SelfAttention | CrossAttention):
        yield "queries_scale", np.array((mixer.attend.width / mixer.attend.heads) ** -0.5, np.float32)
    linears = [layer for layer in mixer.children() if isinstance(layer, nn.Linear)]
    for index, linear in enumerate(linears):
        for kind, weights in linear.named_parameters():
            gated = index == 0 and isinstance(mixer, FeedForward) and mixer.activation.gated
            for suffix, part in zip(("", "_noact"), weights.chunk(1 + gated), strict=False):
                yield f"linear_{index}{suffix}/{kind}", _array(part)


def _norm_variables(norm: Norm) -> Variables:
    yield "gamma", _array(norm.weight)
    if norm.bias is not None:
        yield "beta", _array(norm.bias)


def _scoped(scope: str, variables: Variables) -> Variables:
    return ((f"{scope}/{name}", array) for name, array in variables)


def _array(tensor: Tensor) -> np.ndarray[Any, Any]:
    return tensor.detach().numpy()
