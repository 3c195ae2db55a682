"""Aligning a corpus in both directions at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dragoman.align.gibbs import MAX_LENGTH, NOTHING, UNLINKED, Chain, Counts, Odds, sweep
from dragoman.core.budget import UNLIMITED, Budget
from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ragged
from dragoman.core.threads import in_parallel
from dragoman.core.translator import Progress
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary

# A chain that reads only the first letters of each word knows the rare forms of a stem, and errs in other places
# than one that reads more. So their mean is better than either.
_LETTERS_READ = (100, 4)
_JUMPS_FROM, _FERTILITY_FROM = 0.2, 0.4  # shares of the sweeps
_SWEEPS_AVERAGED = 3
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Directions:
    """The place that each word is linked to in the other sentence of its pair, or UNLINKED."""

    forward: Ragged
    """For each target word."""
    reverse: Ragged
    """For each source word."""


class _Sampler:
    def __init__(self, given: Ragged, made: Ragged, twins: Array, unlinked: float, rng: np.random.Generator) -> None:
        self.chain, self._unlinked, self._rng = Chain.start(given, made, twins, unlinked, rng), unlinked, rng
        self._counts: Counts | None = None

    def prepare(self, share: float, opposite: "_Sampler") -> None:
        """Fix what a sweep reads of other samplers, so that it does not matter which thread comes first."""
        self._odds = Odds.of(self.chain, self._unlinked, jumps=share >= _JUMPS_FROM, fertility=share >= _FERTILITY_FROM)
        self._opposite = opposite.chain.links.copy()

    def recount(self) -> None:
        self._counts = Counts.of(self.chain, self._counts)
        self.chain.jump_counts[:] = 0

    def sweep(self, rows: range, posterior: Array | None = None) -> None:
        assert self._counts
        sweep(self.chain, self._counts, self._odds, self._opposite, rows, int(self._rng.integers(2**62)), posterior)

    def average(self, rows: range, cells: int) -> Array:
        posterior = np.zeros(cells, np.float32)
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
) -> Directions:
    """Both sides are ids in one vocabulary, whose tokens are `spellings`. No sentence is empty or over MAX_LENGTH.

    The lower `unlinked` is, the fewer words are left without a link.
    The result depends on the seed but not on the threads, unless the `budget` runs short and sweeps are left out.
    """
    assert all(0 < side.lengths.min() <= side.lengths.max() <= MAX_LENGTH for side in (sources, targets))
    rngs = iter(np.random.default_rng(seed).spawn(2 * len(_LETTERS_READ)))
    forward, reverse = list[_Sampler](), list[_Sampler]()
    for letters in _LETTERS_READ:
        source, target, source_twins, target_twins = _view(sources, targets, spellings, letters)
        forward.append(_Sampler(source, target, target_twins, unlinked, next(rngs)))
        reverse.append(_Sampler(target, source, source_twins, unlinked, next(rngs)))
    samplers, opposites = [*forward, *reverse], [*reverse, *forward]

    def begin_sweep(share: float) -> None:
        for sampler, opposite in zip(samplers, opposites, strict=True):
            sampler.prepare(share, opposite)
        in_parallel(_Sampler.recount, samplers, threads)

    for share in _schedule(_count_sweeps(len(sources)), budget):
        if progress:
            progress(share)
        begin_sweep(share)
        in_parallel(partial(_Sampler.sweep, rows=range(len(sources))), samplers, threads)
    begin_sweep(1)
    return Directions(*_decide(forward, reverse, threads))


def _count_sweeps(pairs: int) -> int:
    """In a large corpus each pair of words is drawn many times a sweep, so fewer sweeps are needed."""
    return int(np.clip(4000 / math.sqrt(pairs), 12, 200))


def _schedule(sweeps: int, budget: Budget) -> Iterator[float]:
    """The share of the sweeps that is done before each. It leaps if the rest would not fit in the time."""
    share = 0.0
    while share < 1 - 1e-9:
        stopwatch = Budget()
        yield share
        affordable = budget.seconds_left() / max(stopwatch.elapsed(), 1e-9) - _SWEEPS_AVERAGED
        share += min(max(1 / sweeps, (1 - share) / max(affordable + 1, 1)), _JUMPS_FROM)


def _view(
    sources: Ragged, targets: Ragged, spellings: Sequence[str], letters: int
) -> tuple[Ragged, Ragged, Array, Array]:
    """Each side as ids of its own, by falling frequency; and for each of those ids, its twin on the other side."""
    forms = GrowingVocabulary()
    form_of = np.array([*range(SPECIALS), *(forms[word.casefold()[:letters]] for word in spellings)], np.int32)
    sides, ids_of_forms, forms_of_ids = [], [], []
    for side in (sources, targets):
        tokens = form_of[side.values]
        counts = np.bincount(tokens, minlength=SPECIALS + len(forms))
        forms_of_ids.append(np.append(NOTHING, np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]))
        ids_of_forms.append(np.full(len(counts), -1, np.int32))
        ids_of_forms[-1][forms_of_ids[-1][1:]] = np.arange(1, len(forms_of_ids[-1]))
        sides.append(Ragged(ids_of_forms[-1][tokens], side.offsets))
    return sides[0], sides[1], ids_of_forms[1][forms_of_ids[0]], ids_of_forms[0][forms_of_ids[1]]


def _decide(forward: list[_Sampler], reverse: list[_Sampler], threads: int) -> list[Ragged]:
    """Each word's likeliest link, over a few more sweeps. A block at a time, since the tables are quadratic."""
    chains = forward[0].chain, reverse[0].chain
    cells = [np.append(0, np.cumsum((np.diff(one.given_offsets) + 1) * np.diff(one.made_offsets))) for one in chains]
    links = [np.empty_like(chain.links) for chain in chains]
    start = 0
    while start < len(cells[0]) - 1:
        rows = range(start, min(int(np.searchsorted(cells[0], cells[0][start] + _CELLS_AT_ONCE)), len(cells[0]) - 1))
        jobs: list[Callable[[], Array]] = [
            partial(sampler.average, rows, ends[rows.stop] - ends[start])
            for samplers, ends in zip((forward, reverse), cells, strict=True)
            for sampler in samplers
        ]
        posteriors = in_parallel(lambda job: job(), jobs, threads)
        for chain, own, best in zip(
            chains, (posteriors[: len(forward)], posteriors[len(forward) :]), links, strict=True
        ):
            _pick_likeliest(chain.given_offsets[start : rows.stop + 1], chain.made_offsets[start:], sum(own), best)
        start = rows.stop
    return [Ragged(best, chain.made_offsets) for best, chain in zip(links, chains, strict=True)]


@kernel
def _pick_likeliest(given_offsets: Array, made_offsets: Array, posterior: Array, links: Array) -> None:
    start = 0
    for row in range(len(given_offsets) - 1):
        length = given_offsets[row + 1] - given_offsets[row]
        for token in range(made_offsets[row], made_offsets[row + 1]):
            best = length
            for place in range(length):
                if posterior[start + place] > posterior[start + best]:
                    best = place
            links[token] = UNLINKED if best == length else best
            start += length + 1
