"""The word aligner, which runs Gibbs samplers in both directions at once so that they can agree."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dragoman.align.gibbs import (
    MAX_LENGTH,
    NULL_WORD,
    UNLINKED,
    LexicalCounts,
    MarkovChain,
    SweepParameters,
    gibbs_sweep,
)
from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.threads import parallel_map
from dragoman.core.translator import Progress
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary

# A chain that reads only the first letters of each word knows the rare forms of a stem, and errs in other places
# than one that reads more. So their mean is better than either.
_STEM_LENGTHS = (100, 4)
_JUMPS_FROM = 0.2  # the share of the sweeps after which IBM model 1 becomes an HMM
_FERTILITY_FROM = 0.4
_SWEEPS_AVERAGED = 3
_POSTERIOR_CELLS_PER_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class DirectionalAlignments:
    """The two directional alignments give each word a position in the other sentence of its pair, or UNLINKED."""

    forward: Ragged
    """The source position of each target word."""
    reverse: Ragged
    """The target position of each source word."""


class _Sampler:
    """A sampler runs one Markov chain, in one direction and with one length of stems."""

    def __init__(
        self, source: Ragged, target: Ragged, same_spelling: Array, null_prior: float, rng: np.random.Generator
    ) -> None:
        self.chain = MarkovChain.initialize(source, target, same_spelling, null_prior, rng)
        self._null_prior = null_prior
        self._rng = rng
        self._counts: LexicalCounts | None = None

    def prepare(self, share_done: float, opposite: "_Sampler") -> None:
        """Fix what a sweep reads of other samplers, so that it does not matter which thread comes first."""
        self._parameters = SweepParameters.from_chain(
            self.chain,
            self._null_prior,
            use_jumps=share_done >= _JUMPS_FROM,
            use_fertility=share_done >= _FERTILITY_FROM,
        )
        self._opposite_links = opposite.chain.links.copy()

    def recount(self) -> None:
        """Rebuild the lexical counts with room for another sweep, and clear the counts of jumps."""
        self._counts = LexicalCounts.from_chain(self.chain, self._counts)
        self.chain.jump_counts[:] = 0

    def sweep(self, rows: range, posterior: Array | None = None) -> None:
        """Resample the links of the pairs in `rows`."""
        assert self._counts
        seed = int(self._rng.integers(2**62))
        gibbs_sweep(self.chain, self._counts, self._parameters, self._opposite_links, rows, seed, posterior)

    def sum_posteriors(self, rows: range, num_cells: int) -> Array:
        """Return the probabilities of all possible links of the pairs in `rows`, summed over a few sweeps."""
        posterior = np.zeros(num_cells, np.float32)
        for _ in range(_SWEEPS_AVERAGED):
            self.sweep(rows, posterior)
        return posterior


def align(
    sources: Ragged,
    targets: Ragged,
    spellings: Sequence[str],
    *,
    seed: int,
    threads: int,
    unlinked: float = 0.3,
    budget: Budget = UNLIMITED,
    progress: Progress | None = None,
) -> DirectionalAlignments:
    """Align the words of a corpus in both directions. No sentence may be empty or longer than MAX_LENGTH.

    Both sides are ids in one vocabulary, whose tokens are `spellings`.
    `unlinked` is the prior of the null word: the lower it is, the fewer words are left without a link.
    The result depends on the seed but not on the threads, unless the `budget` runs short and sweeps are left out.
    """
    assert all(0 < side.lengths.min() <= side.lengths.max() <= MAX_LENGTH for side in (sources, targets))
    rngs = iter(np.random.default_rng(seed).spawn(2 * len(_STEM_LENGTHS)))
    forward: list[_Sampler] = []
    reverse: list[_Sampler] = []
    for stem_length in _STEM_LENGTHS:
        source, target, source_to_target, target_to_source = _encode_stems(sources, targets, spellings, stem_length)
        forward.append(_Sampler(source, target, target_to_source, unlinked, next(rngs)))
        reverse.append(_Sampler(target, source, source_to_target, unlinked, next(rngs)))
    samplers = [*forward, *reverse]
    opposites = [*reverse, *forward]

    def begin_sweep(share_done: float) -> None:
        for sampler, opposite in zip(samplers, opposites, strict=True):
            sampler.prepare(share_done, opposite)
        parallel_map(_Sampler.recount, samplers, threads)

    # In a large corpus each pair of words is drawn many times a sweep, so fewer sweeps are needed.
    num_sweeps = int(np.clip(4000 / math.sqrt(len(sources)), 12, 200))
    for share_done in _schedule_sweeps(num_sweeps, budget):
        if progress:
            progress(share_done)
        begin_sweep(share_done)
        parallel_map(partial(_Sampler.sweep, rows=range(len(sources))), samplers, threads)
    begin_sweep(1)
    return _posterior_decode(forward, reverse, threads)


def _schedule_sweeps(num_sweeps: int, budget: Budget) -> Iterator[float]:
    """Yield the share of the schedule that is done before each sweep. It leaps if the rest would not fit the time."""
    share_done = 0.0
    while share_done < 1 - 1e-9:
        stopwatch = Budget()
        yield share_done
        affordable_sweeps = budget.seconds_left() / max(stopwatch.elapsed(), 1e-9) - _SWEEPS_AVERAGED
        stride = max(1 / num_sweeps, (1 - share_done) / max(affordable_sweeps + 1, 1))
        share_done += min(stride, _JUMPS_FROM)


def _encode_stems(
    sources: Ragged, targets: Ragged, spellings: Sequence[str], stem_length: int
) -> tuple[Ragged, Ragged, Array, Array]:
    """Number the lowercased stems of each side by falling frequency.

    Return both sides in those ids, and for each side a map to the other's id of the same stem, or to -1.
    """
    stems = GrowingVocabulary()
    stem_of_word = np.array([*range(SPECIALS), *(stems[word.casefold()[:stem_length]] for word in spellings)], np.int32)
    encoded_sides = []
    for side in (sources, targets):
        token_stems = stem_of_word[side.values]
        counts = np.bincount(token_stems, minlength=SPECIALS + len(stems))
        by_frequency = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        id_of_stem = np.full(len(counts), -1, np.int32)
        id_of_stem[by_frequency] = np.arange(1, len(by_frequency) + 1)
        stem_of_id = np.append(NULL_WORD, by_frequency)
        encoded_sides.append((Ragged(id_of_stem[token_stems], side.offsets), id_of_stem, stem_of_id))
    source, source_ids, source_stems = encoded_sides[0]
    target, target_ids, target_stems = encoded_sides[1]
    return source, target, target_ids[source_stems], source_ids[target_stems]


def _posterior_decode(forward: list[_Sampler], reverse: list[_Sampler], threads: int) -> DirectionalAlignments:
    """Return each word's likeliest link over a few more sweeps, a block at a time, since posteriors are quadratic."""
    chains = forward[0].chain, reverse[0].chain
    cell_counts = [(np.diff(chain.source_offsets) + 1) * np.diff(chain.target_offsets) for chain in chains]
    cell_offsets = [np.append(0, np.cumsum(counts)) for counts in cell_counts]
    alignments = [Ragged(np.empty_like(chain.links), chain.target_offsets) for chain in chains]
    num_pairs = len(alignments[0])
    start = 0
    while start < num_pairs:
        cell_limit = cell_offsets[0][start] + _POSTERIOR_CELLS_PER_BLOCK
        end = min(int(np.searchsorted(cell_offsets[0], cell_limit)), num_pairs)
        jobs: list[Callable[[], Array]] = [
            partial(sampler.sum_posteriors, range(start, end), offsets[end] - offsets[start])
            for samplers, offsets in zip((forward, reverse), cell_offsets, strict=True)
            for sampler in samplers
        ]
        posteriors = parallel_map(lambda job: job(), jobs, threads)
        summed = sum(posteriors[: len(forward)]), sum(posteriors[len(forward) :])
        for chain, posterior, links in zip(chains, summed, alignments, strict=True):
            _argmax_links(chain.source_offsets[start : end + 1], chain.target_offsets[start:], posterior, links.values)
        start = end
    return DirectionalAlignments(*alignments)


@kernel
def _argmax_links(source_offsets: Array, target_offsets: Array, posterior: Array, links: Array) -> None:
    """Fill in the likeliest link of each target token. Its row of `posterior` ends with the null word."""
    start = 0
    for row in range(len(source_offsets) - 1):
        length = source_offsets[row + 1] - source_offsets[row]
        for token in range(target_offsets[row], target_offsets[row + 1]):
            best = length
            for position in range(length):
                if posterior[start + position] > posterior[start + best]:
                    best = position
            links[token] = UNLINKED if best == length else best
            start += length + 1
