"""One direction of a Bayesian HMM with fertility (Östling and Tiedemann 2016), by collapsed Gibbs sampling.

Each *made* word comes from one *given* word or from none. The chance of a link is a product of how often the two
words are linked elsewhere, the jumps to and from it, how many words the given one usually makes, and whether the
opposite direction has the same link.
"""

from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel, mix, record
from dragoman.core.ragged import Ragged

MAX_LENGTH = 1024
"""Words in a sentence."""
UNLINKED = -1
NOTHING = 0
"""The id of the given word that unlinked words come from."""

_SPARSITY = 0.001  # Dirichlet prior on a word's translations
_SAME_SPELLING = 0.5  # what is added to that for a word as its own translation
_AGREEMENT = 4.0  # a link that the opposite direction has is this many times as likely
_SCATTER = 0.1  # of the first links around the diagonal, as a share of the sentence
_FERTILITIES = 8
_FERTILITY_PRIOR = 8.0  # how many sightings of a word count as much as the habits of all words
_JUMP_PRIOR = 0.5 + 20 * 0.3 ** abs(np.arange(-MAX_LENGTH - 1, MAX_LENGTH + 2) - 1.0)  # for a tiny corpus
_FREE_JUMPS = 0.05  # go anywhere. Without them a word that moves far is left unlinked, and its jump is never learnt
_VACANT = -1
_CELL = record(given=np.int32, count=np.int32)


class Chain(NamedTuple):
    given: Array
    given_offsets: Array
    made: Array
    made_offsets: Array
    twins: Array
    """For each made word, the given word that is spelt the same, or _VACANT."""
    links: Array
    """For each made token, a place in its given sentence, or UNLINKED."""
    totals: Array
    """For each given word, the tokens that it makes."""
    fertilities: Array
    """[given words, _FERTILITIES]: how often each makes so many."""
    jump_counts: Array
    """Of the latest sweep, with a jump of nothing in the middle."""

    @classmethod
    def start(cls, given: Ragged, made: Ragged, twins: Array, unlinked: float, rng: np.random.Generator) -> Self:
        """With random links near the diagonal. No sentence may be empty, and ids must go by falling frequency."""
        words = int(given.values.max()) + 1
        lengths = np.repeat(given.lengths.astype(np.int16), made.lengths)
        along = np.arange(len(lengths)) + 0.5 - np.repeat(made.offsets[:-1], made.lengths)
        along = along / np.repeat(made.lengths, made.lengths) + rng.laplace(0, _SCATTER, len(along))
        links = np.minimum((along % 1 * lengths).astype(np.int16), lengths - 1)
        links[rng.random(len(links)) < unlinked] = UNLINKED
        origins = (np.repeat(given.offsets[:-1], made.lengths) + links)[links != UNLINKED]
        fertilities = np.zeros((words, _FERTILITIES), np.int32)
        made_by_each = np.bincount(origins, minlength=len(given.values))
        np.add.at(fertilities, (given.values, np.minimum(made_by_each, _FERTILITIES - 1)), 1)
        totals = np.bincount(given.values[origins], minlength=words).astype(np.int32)
        totals[NOTHING] = len(links) - len(origins)
        jump_counts = np.zeros(2 * MAX_LENGTH + 3, np.int64)
        return cls(
            given.values, given.offsets, made.values, made.offsets, twins, links, totals, fertilities, jump_counts
        )


class Counts(NamedTuple):
    """How often each two words are linked: a small hash table for each made word, so that its lookups share lines."""

    cells: Array
    offsets: Array
    room: Array
    """Vacant cells that each table may still fill. A cell stays taken when its count falls to zero."""

    @classmethod
    def of(cls, chain: Chain, earlier: Self | None) -> Self:
        """With room for a sweep. The `earlier` counts of the same links tell how little that needs."""
        if earlier is None:
            entries = np.bincount(chain.made, minlength=len(chain.twins))
        else:
            entries = 2 * np.add.reduceat(earlier.cells["count"] > 0, earlier.offsets[:-1]) + 2
        sizes = 2 ** np.ceil(np.log2(np.minimum(2 * entries + 2, len(chain.totals) + 1))).astype(np.int64)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        cells = np.zeros(offsets[-1], _CELL)
        cells["given"] = _VACANT
        counts = cls(cells, offsets, sizes - 1)
        _count_links(chain, counts)
        return counts


class Odds(NamedTuple):
    """What is held fixed during a sweep."""

    jumps: Array
    fertility_prior: Array
    unlinked: float
    """A factor on the chance that a word has no link."""

    @classmethod
    def of(cls, chain: Chain, unlinked: float, *, jumps: bool, fertility: bool) -> Self:
        """Without `jumps` and `fertility` this is IBM model 1, and with the first alone an HMM."""
        seen, usual = chain.jump_counts + _JUMP_PRIOR, chain.fertilities.sum(0) + 1.0
        free, anywhere = _FREE_JUMPS if jumps else 1, len(chain.given_offsets) / len(chain.given)
        chances = (1 - free) * seen / seen.sum() + free * anywhere
        # A prior that outweighs all counts makes every fertility as likely as any other.
        prior = _FERTILITY_PRIOR * usual / usual.sum() if fertility else np.full(_FERTILITIES, 1e12)
        return cls(chances.astype(np.float32), prior.astype(np.float32), unlinked)


def sweep(
    chain: Chain, counts: Counts, odds: Odds, opposite: Array, rows: range, seed: int, posterior: Array | None = None
) -> None:
    """Draw again each link of the pairs in `rows`. `opposite` are the other direction's links.

    Each draw's probabilities are added to `posterior`, which holds [made, given + 1] for each pair in turn.
    """
    scratch = np.empty((2, MAX_LENGTH + 1), np.float32), np.empty((2, MAX_LENGTH + 1), np.int32)
    posterior = np.empty(0, np.float32) if posterior is None else posterior
    _sweep(chain, counts, odds, opposite, rows.start, rows.stop, seed, posterior, *scratch[0], *scratch[1])


@inlined
def _find(cells: Array, given: int) -> np.uint64:
    """Where the count is, or else would go. Frequent words have low ids, so they are found at once."""
    mask = np.uint64(len(cells) - 1)
    place = np.uint64(given) & mask
    while (cells[place].given != given) & (cells[place].given != _VACANT):
        place = (np.uint64(5) * place + np.uint64(1)) & mask
    return place


@inlined
def _add(counts: Counts, made: int, given: int) -> bool:
    """Whether there was room."""
    cells = counts.cells[counts.offsets[made] : counts.offsets[made + 1]]
    cell = cells[_find(cells, given)]
    if cell.given == _VACANT:
        if not counts.room[made]:
            return False
        cell.given = given
        counts.room[made] -= 1
    cell.count += 1
    return True


@inlined
def _word_at(given: Array, link: int) -> int:
    return NOTHING if link == UNLINKED else given[link]


@kernel
def _count_links(chain: Chain, counts: Counts) -> None:
    for row in range(len(chain.made_offsets) - 1):
        given = chain.given[chain.given_offsets[row] :]
        for token in range(chain.made_offsets[row], chain.made_offsets[row + 1]):
            _add(counts, chain.made[token], _word_at(given, chain.links[token]))


@inlined
def _pull(chain: Chain, odds: Odds, word: int, fertility: int) -> float:
    """The part of a link's chance that depends on the given word alone, which already makes `fertility`."""
    now = min(fertility, _FERTILITIES - 2)
    seen, prior = chain.fertilities[word], odds.fertility_prior
    gain = (seen[now + 1] + prior[now + 1]) / (seen[now] + prior[now])
    return gain / (chain.totals[word] + _SPARSITY * len(chain.twins))


@inlined
def _tally_fertilities(chain: Chain, given: Array, fertilities: Array, change: int) -> None:
    for place in range(len(given)):
        chain.fertilities[given[place], min(fertilities[place], _FERTILITIES - 1)] += change


@kernel
def _sweep(
    chain: Chain,
    counts: Counts,
    odds: Odds,
    opposite: Array,
    first: int,
    end: int,
    seed: int,
    posterior: Array,
    pulls: Array,
    chances: Array,
    fertilities: Array,
    next_links: Array,
) -> None:
    still, filled = MAX_LENGTH + 1, 0  # where a jump of nothing is
    sparsity, same_spelling, agreement = np.float32(_SPARSITY), np.float32(_SAME_SPELLING), np.float32(_AGREEMENT)
    for row in range(first, end):
        given = chain.given[chain.given_offsets[row] : chain.given_offsets[row + 1]]
        theirs = opposite[chain.given_offsets[row] : chain.given_offsets[row + 1]]
        start, length = chain.made_offsets[row], len(given)
        links = chain.links[start : chain.made_offsets[row + 1]]

        for place in range(length):
            fertilities[place] = 0
        following = length
        for at in range(len(links) - 1, -1, -1):
            next_links[at] = following
            if links[at] != UNLINKED:
                following = links[at]
                fertilities[following] += 1
        _tally_fertilities(chain, given, fertilities, -1)
        for place in range(length):
            pulls[place] = _pull(chain, odds, given[place], fertilities[place])

        previous = -1
        for at in range(len(links)):
            made, link, following = chain.made[start + at], links[at], next_links[at]
            cells = counts.cells[counts.offsets[made] : counts.offsets[made + 1]]
            twin, word = chain.twins[made], _word_at(given, link)
            cells[_find(cells, word)].count -= 1
            chain.totals[word] -= 1
            if link != UNLINKED:
                fertilities[link] -= 1
                pulls[link] = _pull(chain, odds, word, fertilities[link])

            total = np.float32(0)
            onto, away = odds.jumps[still - previous :], odds.jumps[still + following - length + 1 :]
            for place in range(length):
                seen = np.float32(cells[_find(cells, given[place])].count) + sparsity
                seen += same_spelling if given[place] == twin else np.float32(0)
                chance = seen * pulls[place] * onto[place] * away[np.uint64(length - 1 - place)]
                chances[place] = chance * agreement if theirs[place] == at else chance
                total += chances[place]
            from_nothing = cells[_find(cells, NOTHING)].count + sparsity
            from_nothing /= chain.totals[NOTHING] + _SPARSITY * len(chain.twins)
            chances[length] = odds.unlinked * from_nothing * odds.jumps[still + following - previous]
            total += chances[length]
            if len(posterior):
                for place in range(length + 1):
                    posterior[filled + place] += chances[place] / total
                filled += length + 1

            left, drawn = total * np.float32((mix(seed, start + at) & 0xFFFFFF) / 0x1000000), 0
            while drawn < length and (left := left - chances[drawn]) >= 0:
                drawn += 1
            if _add(counts, made, NOTHING if drawn == length else given[drawn]):
                link = UNLINKED if drawn == length else drawn
            else:
                _add(counts, made, word)
            links[at], word = link, _word_at(given, link)
            chain.totals[word] += 1
            if link != UNLINKED:
                fertilities[link] += 1
                pulls[link] = _pull(chain, odds, word, fertilities[link])
                chain.jump_counts[still + link - previous] += 1
                previous = link
        chain.jump_counts[still + length - previous] += 1
        _tally_fertilities(chain, given, fertilities, 1)
