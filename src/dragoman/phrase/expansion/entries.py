"""Guesses as entries of a phrase table."""

from dataclasses import replace

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.phrase.decoder import Tables, score_without_context
from dragoman.phrase.expansion.guessing import Guesses
from dragoman.phrase.expansion.space import words_of

# Words in their order where the sides are as long, and otherwise the one word with both.
_LINKS = Ragged(np.array([(0, 0), (0, 0), (0, 1), (0, 0), (1, 0), (0, 0), (1, 1)]), np.array([0, 1, 3, 5, 7]))


def with_guesses(tables: Tables, guesses: Guesses) -> Tables:
    """Each usual score of a guess is its log-probability, so that it is fairly placed before any tuning.

    Two further scores, which other entries have at zero, repeat that and count the guess.
    """
    table, sources, targets = tables.table, words_of(guesses.sources), words_of(guesses.targets)
    logs, usual = np.log(guesses.probabilities)[:, None], table.scores.shape[1]
    scores = np.pad(table.scores, ((0, 0), (0, 2)))
    grown = table._replace(scores=scores).with_entries(
        targets,
        np.hstack([np.repeat(logs, usual + 1, axis=1), -np.ones_like(logs)]),
        _LINKS.take(2 * (sources.lengths - 1) + targets.lengths - 1),
    )
    trie, nodes = Trie.of_rows(Ragged.join([table.sources.spell(np.arange(len(table.sources))), sources]))
    owners = np.append(nodes[table.source_nodes(np.arange(table.size))], nodes[len(table.sources) :])
    fluencies = np.append(tables.fluencies, score_without_context(targets, tables.language_model))
    order = np.argsort(owners, kind="stable")
    return replace(tables, table=grown.regrouped(trie, owners, order), fluencies=fluencies[order], expanded=True)
