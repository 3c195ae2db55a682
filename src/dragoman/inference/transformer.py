"""The layers of a packed Transformer, which record on a tape what `models/transformer.py` computes in torch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dragoman.core.arrays import aligned_empty, require_dtype_and_shape
from dragoman.core.kernels import Array
from dragoman.core.vocabulary import BOS
from dragoman.inference.output import OutputLayer
from dragoman.inference.weights import OUTPUT, TransformerShape
from dragoman.nn.packed import row_kernels as kernels
from dragoman.nn.packed.attention_kernel import attention, store_entries
from dragoman.nn.packed.kernel_selection import on_fastest_kernel
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.tape import ELEMENT_COST, Tape
from dragoman.nn.packed.tile import FP32, INT8
from dragoman.nn.position_tables import distance_buckets, sinusoid_table
from dragoman.nn.simd import FLOATS_PER_CACHE_LINE, LANES

_ACTIVATIONS = {"relu": kernels.RELU, "gelu": kernels.GELU, "gelu_tanh": kernels.GELU_TANH, "swish": kernels.SWISH}
_STREAMS = ("first stream", "second stream", "third stream")
_TYPICAL_KEYS = 24


class KeyValueCache:
    """Each layer's keys and values for some tokens. An entry never moves, and knows the one before it."""

    def __init__(self, layers: int, width: int, precision: int) -> None:
        """The entries are in bf16, unless the network is in fp32."""
        self.width = width
        self.is_halved = precision != FP32
        # The slack keeps the entries from competing for the same places in the CPU's cache.
        self.stride = (width if self.is_halved else 2 * width) + FLOATS_PER_CACHE_LINE
        self.layers = [np.empty((0, self.stride), np.int32)] * layers
        self.parents = np.empty(0, np.int32)

    def grow(self, capacity: int) -> None:
        """Make room for so many entries, and keep those that there are."""
        for index, old in enumerate(self.layers):
            self.layers[index] = aligned_empty((capacity, self.stride), np.int32)
            self.layers[index][: len(old)] = old
        self.parents = np.pad(self.parents, (0, capacity - len(self.parents)))

    def record_storing(self, tape: Tape, layer: int, projected: Array, entries: Array) -> None:
        """Record that each row's key and value, the last two blocks of `projected`, go to its one of `entries`."""
        operands = (projected, projected.shape[1], entries, self.layers[layer], self.stride, int(self.is_halved))
        tape.add(store_entries, 2 * ELEMENT_COST * self.width, self.width, *operands)


class Keys(NamedTuple):
    """What each row attends to: so many entries of a cache, up to a last one."""

    cache: KeyValueCache
    last_entries: Array
    counts: Array


class StackInput(NamedTuple):
    """The arrays that a stack reads, with a value for each row."""

    tokens: Array
    positions: Array
    entries: Array
    """Where the row's own key and value go, in the cache of `own_keys`."""
    own_keys: Keys
    source_keys: Keys | None
    max_length: int
    """The most positions and keys that any row has."""


class PackedStack:
    """The encoder or the decoder, with its embeddings."""

    def __init__(self, name: str, weights: Mapping[str, Array], shape: TransformerShape, precision: int) -> None:
        """Raise ValueError or KeyError unless the `weights` fit the `shape`, since the kernels trust them."""
        settings = shape.settings
        config = shape.config
        self._config = config
        self._is_decoder = name == "decoder"
        self._heads = shape.heads(name)
        self._precision = precision
        self._width = width = settings.width
        self._attention_width = inner = shape.attention_width(name)
        self._feed_forward = shape.feed_forward(name)
        self.layer_count = settings.decoder_layers if self._is_decoder else settings.encoder_layers

        def floats(key: str, *sizes: int) -> Array:
            require_dtype_and_shape(weights[key], np.float32, *sizes)
            return weights[key]

        def norm_terms(prefix: str) -> Array:
            bias = floats(f"{prefix}.bias", width) if config.centred_norm else np.zeros(width)
            return np.concatenate([floats(f"{prefix}.weight", width), bias, [config.norm_epsilon]], dtype=np.float32)

        source_tokens = None if self._is_decoder else config.source_tokens
        table_name = "source_embedding.weight" if source_tokens else "embedding.weight"
        self._table = floats(table_name, source_tokens or shape.tokens, width)
        self_attention = {"query_key_value": (3 * inner, width), "output": (width, inner)}
        cross_attention = {"query": (inner, width), "key_value": (2 * inner, width), "output": (width, inner)}
        feed_forward = {
            "expand": ((1 + config.gated) * self._feed_forward, width),
            "output": (width, self._feed_forward),
        }
        layer = [self_attention, *[cross_attention] * self._is_decoder, feed_forward]
        self._mixers = [
            {part: read_linear(weights, f"{name}.mixers.{index}.{part}", *mixer[part], precision) for part in mixer}
            for index, mixer in enumerate(layer * self.layer_count)
        ]
        self._norms = [norm_terms(f"{name}.norms.{index}") for index in range(len(self._mixers))]
        if config.norm_first:
            self._norms.append(norm_terms(f"{name}.final_norm"))
        self._distance_bias = None  # [offsets, heads]
        if bucket_count := config.distance_buckets:
            buckets = distance_buckets(bucket_count, config.distance_reach, causal=self._is_decoder)
            self._distance_bias = floats(f"{name}.distance_bias.weight", bucket_count, self._heads)[buckets]

    def new_cache(self, layers: int | None = None) -> KeyValueCache:
        """Return an empty cache for this stack's attention. One layer will do for all, if nothing is read later."""
        return KeyValueCache(layers or self.layer_count, self._attention_width, self._precision)

    def record(self, tape: Tape, rows: StackInput, watched: Mapping[int, Array] | None = None) -> Array:
        """Record the stack, and return its states. Each `watched` layer adds its cross-attention to an array."""
        x = self._record_embedding(tape, rows)
        position_bias = self._position_bias(rows.max_length)
        norms = iter(self._norms)
        x, states = self._record_norm(tape, next(norms), x, None) if self._config.norm_first else (x, x)
        for index, mixer in enumerate(self._mixers):
            layer = index * self.layer_count // len(self._mixers)
            rectifies = False
            if "query_key_value" in mixer:
                cache = rows.own_keys.cache
                layer %= len(cache.layers)
                projected = mixer["query_key_value"].record(tape, states, "projected")
                cache.record_storing(tape, layer, projected, rows.entries)
                mixed = self._record_attention(tape, rows, projected, rows.own_keys, layer, position_bias, None)
            elif rows.source_keys and "query" in mixer:
                queries = mixer["query"].record(tape, states, "projected")
                weights = watched.get(layer) if watched else None
                mixed = self._record_attention(tape, rows, queries, rows.source_keys, layer, None, weights)
            else:
                expanded = mixer["expand"].record(tape, states, "projected")
                rectifies = self._precision == INT8 and self._config.activation == "relu" and not self._config.gated
                mixed = expanded if rectifies else self._record_activation(tape, expanded)
            branch = mixer["output"].record(tape, mixed, "branch", rectifies=rectifies)
            x, states = self._record_norm(tape, next(norms), x, branch)
        return states

    def record_source_keys(self, tape: Tape, encoded: Array, cache: KeyValueCache, entries: Array) -> None:
        """Record that the decoder's keys and values for the `encoded` source tokens go to those `entries`."""
        for layer, mixer in enumerate(mixer for mixer in self._mixers if "key_value" in mixer):
            cache.record_storing(tape, layer, mixer["key_value"].record(tape, encoded, "projected"), entries)

    def _record_embedding(self, tape: Tape, rows: StackInput) -> Array:
        width = self._width
        sinusoids = None
        if self._distance_bias is None:
            sinusoids = sinusoid_table(rows.max_length, width, as_fairseq=self._config.fairseq_positions)
        x = tape.buffer(_STREAMS[0], width)
        operands = (rows.tokens, self._table, int(sinusoids is not None), rows.positions, sinusoids, x)
        tape.add(kernels.embed, ELEMENT_COST * width, width, *operands)
        return x

    def _position_bias(self, max_length: int) -> Array | None:
        """Return [heads, offsets], for the offsets from `-max_length` on."""
        if self._distance_bias is None:
            return None
        reach = self._config.distance_reach
        return self._distance_bias[np.arange(-max_length, max_length + LANES).clip(-reach, reach) + reach].T.copy()

    def _record_norm(self, tape: Tape, terms: Array, x: Array, branch: Array | None) -> tuple[Array, Array]:
        """Record that `branch` joins the residual stream `x`. Return the new stream, and the next mixer's input."""
        width = self._width
        # A loop that wrote where it reads would not be vectorised.
        residual, out = [buffer for role in _STREAMS if (buffer := tape.buffer(role, width)) is not x][:2]
        if branch is None:
            residual = x
        operands = (x, int(branch is not None), branch, int(self._config.centred_norm), terms, residual, out)
        tape.add(kernels.add_and_normalize, 2 * ELEMENT_COST * width, width, *operands)
        return (residual if self._config.norm_first else out), out

    def _record_activation(self, tape: Tape, x: Array) -> Array:
        out = tape.buffer("mixed", self._feed_forward)
        function = _ACTIVATIONS[self._config.activation]
        tape.add(kernels.activate, ELEMENT_COST * x.shape[1], out.shape[1], function, int(self._config.gated), x, out)
        return out

    def _record_attention(
        self,
        tape: Tape,
        rows: StackInput,
        queries: Array,
        keys: Keys,
        layer: int,
        position_bias: Array | None,
        summed_weights: Array | None,
    ) -> Array:
        cache = keys.cache
        out = tape.buffer("mixed", cache.width)
        tape.add(
            attention,
            ELEMENT_COST * cache.width * _TYPICAL_KEYS,
            *(self._heads, cache.width, queries, queries.shape[1]),
            *(cache.layers[layer], cache.stride, int(cache.is_halved), cache.parents),
            *(keys.last_entries, keys.counts, rows.max_length),
            *(0 if position_bias is None else position_bias.shape[1], position_bias, rows.positions),
            *(int(summed_weights is not None), summed_weights, out),
        )
        return out


class PackedTransformer:
    """A Transformer whose weights come from `pack_weights`. It never changes, so threads may share it."""

    def __init__(self, weights: Mapping[str, Array], shape: TransformerShape, precision: int) -> None:
        self.shape = shape
        self.encoder = PackedStack("encoder", weights, shape, precision)
        self.decoder = PackedStack("decoder", weights, shape, precision)
        self.projection = read_linear(weights, OUTPUT, shape.output_columns, shape.settings.width, precision)
        self.output = OutputLayer(self.projection)
        self.first_tokens = [BOS] * shape.config.tag_follows_bos + [shape.start_id]
        """What the decoder reads before it predicts a target's first token."""


def read_linear(weights: Mapping[str, Array], name: str, columns: int, width: int, precision: int) -> PackedLinear:
    """Return the packed layer that is called `name`, and must be of these sizes."""
    if (sizes := weights[f"{name}.sizes"].tolist()) != [columns, width]:
        raise ValueError(f"{name} has the shape {sizes}, not {[columns, width]}")
    return on_fastest_kernel(PackedLinear(weights[f"{name}.panels"], columns, width, precision))
