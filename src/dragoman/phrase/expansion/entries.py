"""The induced translations of OOV phrases as entries of a phrase table."""

from dataclasses import replace

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.phrase.constraints import estimate_lm_scores
from dragoman.phrase.decoder import Tables
from dragoman.phrase.expansion.embeddings import unpack_phrases
from dragoman.phrase.expansion.induction import InducedPairs
from dragoman.phrase.table import PhraseTable

# The word alignments of pairs of 1:1, 1:2, 2:1 and 2:2 words. A lone word is linked to both of the other side.
_LINKS = Ragged(np.array([(0, 0), (0, 0), (0, 1), (0, 0), (1, 0), (0, 0), (1, 1)]), np.array([0, 1, 3, 5, 7]))


def with_induced_pairs(tables: Tables, pairs: InducedPairs) -> Tables:
    """Return `tables` with an entry for each of the induced `pairs`.

    Each usual score of such an entry is its log-probability, so that it is fairly placed before any tuning. Two
    further scores, which other entries have at zero, repeat that and count the entry.
    """
    table = tables.table
    sources = unpack_phrases(pairs.sources)
    targets = unpack_phrases(pairs.targets)
    log_probabilities = np.log(pairs.probabilities)[:, None]
    repeated = np.repeat(log_probabilities, table.scores.shape[1] + 1, axis=1)
    scores = np.hstack([repeated, -np.ones_like(log_probabilities)])
    links = _LINKS.take(2 * (sources.lengths - 1) + targets.lengths - 1)
    widened = table._replace(scores=np.pad(table.scores, ((0, 0), (0, 2))))
    unsorted = widened.with_entries(targets, scores, links)
    lm_estimates = np.append(tables.lm_estimates, estimate_lm_scores(targets, tables.language_model))

    # The new source phrases need a new trie, and all entries must be sorted by their nodes in it.
    old_sources = table.sources.sequences(np.arange(len(table.sources)))
    trie, nodes = Trie.from_rows(Ragged.concatenate([old_sources, sources]))
    entry_nodes = np.append(nodes[table.source_nodes(np.arange(table.size))], nodes[len(table.sources) :])
    order = np.argsort(entry_nodes, kind="stable")
    expanded = PhraseTable.build(
        trie,
        entry_nodes[order],
        unsorted.targets.take(order),
        unsorted.scores[order],
        unsorted.counts[order],
        (unsorted.reordering_rows[order], unsorted.reordering),
        (unsorted.link_rows[order], unsorted.link_patterns),
    )
    return replace(tables, table=expanded, lm_estimates=lm_estimates[order], further_scores=[2])
