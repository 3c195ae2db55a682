"""Random phrase tables, and the enumeration of all derivations that the decoder is checked against."""

import random

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.phrase.constraints import estimate_lm_scores
from dragoman.phrase.decoder import Decoder, SearchSettings, Tables
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.reordering import HIERARCHICAL, LEFT, MONOTONE, RIGHT, SWAP, WORD_BASED, ReorderingModel
from dragoman.phrase.table import PhraseTable

SOURCE_WORDS = [4, 5, 6]
TARGET_WORDS = [7, 8, 9, 10]
OOV_WORD = 99
REORDERING_MODELS = [
    [],
    [WORD_BASED],
    [HIERARCHICAL],
    [WORD_BASED, HIERARCHICAL, ReorderingModel(False, "leftright", "forward")],
]
SENTENCE_START = (0, 0, None)


def random_tables(rng, reordering_models, has_second_lm):
    """Return the tables of a tiny model with random phrase pairs and scores."""
    sources = [[word] for word in SOURCE_WORDS * 2]
    sources += [rng.choices(SOURCE_WORDS, k=rng.randint(2, 3)) for _ in range(8)]
    trie, nodes = Trie.from_rows(Ragged.from_rows(sources))
    targets = Ragged.from_rows([rng.choices(TARGET_WORDS, k=rng.randint(1, 2)) for _ in sources])
    uniform = np.random.default_rng(rng.getrandbits(32)).random
    rows = np.arange(len(sources))
    reordering = -uniform((len(rows), sum(model.width for model in reordering_models)))
    scores = -uniform((len(rows), 2))
    counts = np.empty((len(rows), 0))
    links = Ragged.from_lengths(np.zeros((1, 2)), [1])
    table = PhraseTable.build(trie, np.sort(nodes), targets, scores, counts, (rows, reordering), (0 * rows, links))

    language_models = []
    for order in (2, 3) if has_second_lm else (2,):
        text = Ragged.from_rows([rng.choices(TARGET_WORDS, k=5) for _ in range(9)])
        language_models.append(NgramModel.compile(estimate_kneser_ney(text, order)))
    main_lm, *further_lms = language_models
    lm_estimates = estimate_lm_scores(table.targets, main_lm)
    return Tables(table, reordering_models, main_lm, lm_estimates, list(map(NgramFeature, further_lms)))


def enumerate_derivations(table, sentence, distortion_limit, prefix=()):
    """Yield each derivation that Moses allows, as (start, end, entry) for its phrases. An OOV's entry is None."""
    covered = {position for start, end, _ in prefix for position in range(start, end)}
    uncovered = [position for position in range(len(sentence)) if position not in covered]
    if not uncovered:
        yield prefix
        return
    first_gap = uncovered[0]
    previous_end = prefix[-1][1] if prefix else 0
    phrases = table.sources.sequences(table.source_nodes(np.arange(table.size))).to_lists()
    for start in uncovered:
        for end in range(start + 1, len(sentence) + 1):
            is_in_reach = abs(start - previous_end) <= distortion_limit
            leaves_gap_in_reach = start == first_gap or end - first_gap <= distortion_limit
            if is_in_reach and leaves_gap_in_reach and covered.isdisjoint(range(start, end)):
                entries = [entry for entry, words in enumerate(phrases) if words == sentence[start:end]]
                if not entries and end - start == 1:
                    entries = [None]
                for entry in entries:
                    yield from enumerate_derivations(table, sentence, distortion_limit, (*prefix, (start, end, entry)))


def orientation_of(earlier, later):
    """Return the orientation of the span `later` to the span `earlier`."""
    if later[0] >= earlier[1]:
        return MONOTONE if later[0] == earlier[1] else RIGHT
    return SWAP if later[1] == earlier[0] else LEFT


def reordering_values(table, model, first_column, steps):
    """Return the feature values of one lexicalised reordering model for a derivation."""
    values = np.zeros(model.width)
    classes = model.width // len(model.neighbours)
    blocks = [(0, 0)]
    for index, (start, end, entry) in enumerate(steps):
        previous_start, previous_end, previous_entry = steps[index - 1] if index else SENTENCE_START
        backward = orientation_of((previous_start, previous_end), (start, end))
        forward = backward
        if model.hierarchical:
            backward = orientation_of(blocks[-1], (start, end))
            covered = {position for step in steps[:index] for position in range(*step[:2])}
            if forward == RIGHT and previous_end not in covered:
                forward = MONOTONE
            elif forward == LEFT and previous_start - 1 not in covered:
                forward = SWAP
        while blocks and (blocks[-1][1] == start or blocks[-1][0] == end):
            block_start, block_end = blocks.pop()
            start = min(start, block_start)
            end = max(end, block_end)
        blocks.append((start, end))

        scored = [(previous_entry, forward)]
        if model.direction != "forward":
            scored.insert(0, (entry, backward))
        for half, (scored_entry, orientation) in enumerate(scored):
            if scored_entry is not None:
                column = half * classes + model.class_of[orientation]
                values[column] += table.reordering[scored_entry, first_column + column]
    return values


def enumerate_translations(tables, weights, sentence, distortion_limit):
    """Return the best score of each translation, by its words."""
    table = tables.table
    language_models = [tables.language_model, *(feature.model for feature in tables.features)]
    best_scores = {}
    for steps in enumerate_derivations(table, sentence, distortion_limit):
        words = []
        distortion = 0
        previous_end = 0
        for start, end, entry in steps:
            words.extend([sentence[start]] if entry is None else table.targets[entry])
            distortion += abs(start - previous_end)
            previous_end = end
        entries = [entry for *_, entry in steps if entry is not None]
        oov_count = len(steps) - len(entries)
        main_lm, *further_lms = (model.score_sentences(Ragged.from_rows([words]))[0] for model in language_models)

        values = []
        for model in tables.reordering_models:
            values += list(reordering_values(table, model, len(values), steps))
        values += [-distortion, main_lm, -len(words), len(steps), *table.scores[entries].sum(0), *further_lms]
        values.append(-100 * oov_count)
        best_scores[tuple(words)] = max(weights @ values, best_scores.get(tuple(words), -np.inf))
    return best_scores


def random_case(seed, length):
    """Return random tables, weights, a distortion limit, a decoder with those, and a sentence of `length` words."""
    rng = random.Random(seed)
    tables = random_tables(rng, REORDERING_MODELS[seed % 4], has_second_lm=seed % 3 == 2)
    weights = np.array([rng.uniform(-0.3, 1) for _ in range(sum(tables.widths))])
    distortion_limit = rng.choice([0, 2, 3, 6])
    decoder = Decoder(tables, weights, SearchSettings(distortion_limit=distortion_limit, proposals=20))
    sentence = rng.choices([*SOURCE_WORDS * 2, OOV_WORD], k=length)
    return tables, weights, distortion_limit, decoder, sentence
