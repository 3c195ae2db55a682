"""Random phrase tables, and the enumeration of all derivations that the decoder is checked against."""

import random

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.ngram.kneser_ney import estimate
from dragoman.ngram.model import NgramModel
from dragoman.phrase.decoder import Decoder, SearchSettings, Tables, score_fluencies
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.reordering import HIERARCHICAL, LEFT, MONOTONE, RIGHT, SWAP, WORD_BASED, ReorderingModel
from dragoman.phrase.table import PhraseTable

SOURCE_WORDS, TARGET_WORDS, UNKNOWN = [4, 5, 6], [7, 8, 9, 10], 99
MODELS = [[], [WORD_BASED], [HIERARCHICAL], [WORD_BASED, HIERARCHICAL, ReorderingModel(False, "leftright", "forward")]]


def random_tables(rng, models, further):
    phrases = [[word] for word in SOURCE_WORDS * 2] + [rng.choices(SOURCE_WORDS, k=rng.randint(2, 3)) for _ in range(8)]
    trie, nodes = Trie.of_rows(Ragged.from_rows(phrases))
    targets = Ragged.from_rows([rng.choices(TARGET_WORDS, k=rng.randint(1, 2)) for _ in phrases])
    draw, rows = np.random.default_rng(rng.getrandbits(32)).random, np.arange(len(phrases))
    turns, links = -draw((len(rows), sum(model.width for model in models))), Ragged.from_lengths(np.zeros((1, 2)), [1])
    table = PhraseTable.build(
        trie, np.sort(nodes), targets, -draw((len(rows), 2)), draw((len(rows), 0)), (rows, turns), (0 * rows, links)
    )
    first, *others = (
        NgramModel.compile(estimate(Ragged.from_rows([rng.choices(TARGET_WORDS, k=5) for _ in range(9)]), order))
        for order in (2, 3)[: 1 + further]
    )
    return Tables(table, models, first, score_fluencies(table, first), list(map(NgramFeature, others)))


def derivations(table, sentence, limit, done=()):
    """Each as (start, end, entry or None) for its phrases, by the rules of Moses."""
    free = [place for place in range(len(sentence)) if not any(start <= place < end for start, end, _ in done)]
    if not free:
        yield done
    phrases = [words.tolist() for words in table.sources.spell(table.source_nodes(np.arange(table.size)))]
    for start in free:
        for end in range(start + 1, len(sentence) + 1):
            near = abs(start - (done[-1][1] if done else 0)) <= limit and (start == free[0] or end - free[0] <= limit)
            if near and set(range(start, end)) <= set(free):
                entries = [entry for entry, words in enumerate(phrases) if words == sentence[start:end]]
                for entry in entries or [None] * (end - start == 1):
                    yield from derivations(table, sentence, limit, (*done, (start, end, entry)))


def side_of(earlier, later):
    if later[0] >= earlier[1]:
        return MONOTONE if later[0] == earlier[1] else RIGHT
    return SWAP if later[1] == earlier[0] else LEFT


def reordering_values(table, model, first_column, steps):
    values, blocks, classes = np.zeros(model.width), [(0, 0)], model.width // len(model.neighbours)
    for at, (start, end, entry) in enumerate(steps):
        before = steps[at - 1] if at else (0, 0, None)
        backward = forward = side_of(before, (start, end))
        if model.hierarchical:
            backward, covered = (
                side_of(blocks[-1], (start, end)),
                {word for own in steps[:at] for word in range(*own[:2])},
            )
            if (forward == RIGHT and before[1] not in covered) or (forward == LEFT and before[0] - 1 not in covered):
                forward = MONOTONE if forward == RIGHT else SWAP
        while blocks and (blocks[-1][1] == start or blocks[-1][0] == end):
            start, end = min(start, blocks[-1][0]), max(end, blocks.pop()[1])
        blocks.append((start, end))
        charged = [(entry, backward), (before[2], forward)][model.direction == "forward" :]
        for half, (owner, side) in enumerate(charged):
            if owner is not None:
                column = half * classes + model.class_of[side]
                values[column] += table.reordering[owner, first_column + column]
    return values


def enumerate_translations(tables, weights, sentence, limit):
    """The best score of each."""
    table, best = tables.table, {}
    for steps in derivations(table, sentence, limit):
        words = [
            word for start, _, entry in steps for word in ([sentence[start]] if entry is None else table.targets[entry])
        ]
        entries, values = [entry for *_, entry in steps if entry is not None], []
        for model in tables.reordering_models:
            values += list(reordering_values(table, model, len(values), steps))
        language_models = [tables.language_model, *(feature.model for feature in tables.features)]
        first, *others = (own.score_sentences(Ragged.from_rows([words]))[0] for own in language_models)
        jumps = sum(abs(start - end) for (start, _, _), (_, end, _) in zip(steps, [(0, 0, 0), *steps], strict=False))
        values += [-jumps, first, -len(words), len(steps), *table.scores[entries].sum(0), *others]
        score = weights @ [*values, -100 * (len(steps) - len(entries))]
        best[tuple(words)] = max(score, best.get(tuple(words), -np.inf))
    return best


def random_case(seed, length):
    rng = random.Random(seed)
    tables = random_tables(rng, MODELS[seed % 4], further=seed % 3 == 2)
    weights, limit = np.array([rng.uniform(-0.3, 1) for _ in range(sum(tables.widths))]), rng.choice([0, 2, 3, 6])
    decoder = Decoder(tables, weights, SearchSettings(distortion_limit=limit, proposals=20))
    return tables, weights, limit, decoder, rng.choices([*SOURCE_WORDS * 2, UNKNOWN], k=length)
