"""A Transformer on a CPU: packing its weights, and beam search when it translates alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragoman.core.compilation import digest_with_imports
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.translator import Progress
from dragoman.engines.neural.sessions.options import MAX_ROWS, InferenceOptions, SearchOptions, Tokens
from dragoman.engines.neural.stored import StoredModel
from dragoman.inference.batch import BatchPool
from dragoman.inference.forcing import PackedForcing
from dragoman.inference.output import OutputLayer
from dragoman.inference.search import SearchTask, beam_search
from dragoman.inference.transformer import PackedTransformer
from dragoman.inference.weights import TransformerShape, pack_weights
from dragoman.nn.packed.kernel_selection import choose_library
from dragoman.nn.packed.logits import BLOCK
from dragoman.nn.packed.quantization import LAYOUT, PACKED_PRECISIONS
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.nn.packed.tile import HAS_FAST_INT8
from dragoman.search.beam_kernels import Hypothesis
from dragoman.search.guard_rules import GuardRules
from dragoman.store.cache import with_cached_arrays

_MIN_WEIGHTS_FOR_INT8 = 2**19  # in a step; fewer stay in the cache, and are hardly worth any error
_ROWS_PER_STEP = 144  # more would not stay in the cache between operations
_MAX_BATCH_SIZE = 96
_UNPRUNED_SHARE = 0.7  # about how much of a beam stays within a threshold
_TOKENS_PER_FORCED_BATCH = 2000


def choose_precision(requested: str, shape: TransformerShape) -> str:
    """Return the precision to pack a network in, which is the one `requested` unless that is "auto"."""
    if requested != "auto":
        return requested
    return "int8" if HAS_FAST_INT8 and shape.count_step_weights() >= _MIN_WEIGHTS_FOR_INT8 else "fp32"


class PackedModel:
    """A stored Transformer with packed weights. Those of a large one are mapped from the user's cache."""

    def __init__(self, model: StoredModel, options: InferenceOptions) -> None:
        manifest = model.manifest
        pipeline = model.pipeline
        weights = model.weights
        sizes = len(pipeline.target_vocabulary), pipeline.target_tokens
        shape = TransformerShape(manifest.settings, manifest.dialect, *sizes, pipeline.start_id)
        precision_name = choose_precision(options.precision or "fp32", shape)
        precision = PACKED_PRECISIONS[precision_name]
        self.uses_library = choose_library(precision) is not None
        digests = [digest_with_imports(function.__module__) for function in (pack_weights, StoredModel)]
        with weights.explain_damage():
            network = with_cached_arrays(
                weights.files,
                f"{weights.recipe} {digests} {manifest.dialect} {sizes} {precision} {LAYOUT}",
                lambda: pack_weights(weights.read(), shape, precision),
                lambda packed: PackedTransformer(packed, shape, precision),
            )
        self._batches = BatchPool(network)
        self.forcing = PackedForcing(self._batches)
        self._is_exact = precision_name != "int8" if options.shortlist is None else not options.shortlist
        is_chosen = options.shortlist or manifest.settings.shortlist
        self._shortlist = model.shortlist if is_chosen and not self._is_exact else None
        self._output = network.output
        if self._shortlist:
            self._output = OutputLayer(network.projection, self._shortlist.common, int(self._shortlist.sizes[1]))
        self._domain_output: OutputLayer | None = None

    def scorer(self, *, is_guided: bool = False) -> Scorer[Any]:
        """Return the network as a scorer. The stored shortlist would lack what guides suggest."""
        from dragoman.inference.scorer import PackedScorer

        if is_guided or not self._shortlist:
            return PackedScorer(self._batches, self._batches.network.output)
        return PackedScorer(self._batches, self._output, self._shortlist.select_candidates)

    def group(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Ints]:
        """Return the rows of each batch to force, sorted so that the pairs which have most in common are neighbours."""
        order = sorted(range(len(pairs)), key=lambda row: tuple(map(tuple, pairs[row])))
        sizes = np.cumsum([max(map(len, pairs[row])) + 1 for row in order])
        return np.split(np.array(order), np.flatnonzero(np.diff(sizes // _TOKENS_PER_FORCED_BATCH)) + 1)

    def search(
        self,
        sources: Ragged,
        max_lengths: Ints,
        options: SearchOptions,
        rules: GuardRules,
        threads: ThreadPool,
        batch_size: int | None,
        progress: Progress | None,
    ) -> list[list[Hypothesis]]:
        """Return the finished hypotheses of each source."""
        beam_options = options.for_beam_search
        usual_rows = beam_options.beam * (1 if options.threshold == np.inf else _UNPRUNED_SHARE)
        batch_size = batch_size or min(int(_ROWS_PER_STEP / usual_rows), _MAX_BATCH_SIZE)
        batch_size = max(min(batch_size, MAX_ROWS // beam_options.beam), 1)
        whole = self._batches.network.output
        task = SearchTask(sources, max_lengths, beam_options, rules, whole, batch_size, drafts=options.drafts)
        if not options.guidance:
            if shortlist := self._shortlist:
                task = task._replace(
                    output=self._output, extra_tokens=lambda rows: shortlist.select_candidates(sources.take(rows))
                )
            return beam_search(self._batches, threads, task, progress)

        task = task._replace(guidance=options.guidance)
        if not options.shortlist or self._is_exact:
            return beam_search(self._batches, threads, task, progress)
        output = self._domain_output or OutputLayer(self._batches.network.projection, options.shortlist.tokens, BLOCK)
        self._domain_output = output
        extras = [np.unique(output.uncommon(guides["token"])) for guides in options.guidance.guides]
        is_listed = options.shortlist.is_suited & (np.array(list(map(len, extras))) <= output.extra_count)
        listed = np.flatnonzero(is_listed)
        others = np.flatnonzero(~is_listed)
        narrowed = task.take(listed)._replace(
            output=output, extra_tokens=lambda rows: [extras[row] for row in listed[rows]]
        )
        results = beam_search(self._batches, threads, task.take(others)) if len(others) else []
        results += beam_search(self._batches, threads, narrowed, progress) if len(listed) else []
        return [results[place] for place in np.argsort(np.append(others, listed))]
