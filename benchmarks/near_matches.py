"""The speed and the recall of near-match search in a large memory, beside RapidFuzz's exhaustive search.

The memory is the corpus, filled up with copies of its sources in which a third of the words are replaced by others.
"""

import argparse
import random
import time
from pathlib import Path

from measuring import describe_processor
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from dragoman.core.corpus import all_pairs
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction
from dragoman.memory.index import hash_words
from dragoman.memory.store import TranslationMemory

CHECKED_QUERIES = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    arguments = parser.parse_args()
    direction = Direction("en", "de")
    training, test = (list(all_pairs(read_corpora([path], direction))) for path in (arguments.train, arguments.test))

    rng = random.Random(0)
    sources = dict.fromkeys(source for source, _ in training)
    sentences = [source.split() for source in sources]
    words = [word for sentence in sentences for word in sentence]
    while len(sources) < arguments.pairs:
        sources[" ".join(rng.choice(words) if rng.random() < 1 / 3 else word for word in rng.choice(sentences))] = None
    started = time.perf_counter()
    memory = TranslationMemory.of(((source, "x") for source in sources), direction)
    memory.near_matches("a", 1)
    print(f"{describe_processor()}\nIndexing {len(memory):,} pairs took {time.perf_counter() - started:.1f} s.")

    queries = [source for source, _ in test]
    started = time.perf_counter()
    found = [memory.near_matches(query, 8) for query in queries]
    ours = (time.perf_counter() - started) / len(queries)
    stored = list(map(hash_words, sources))
    checked = rng.sample(range(len(queries)), CHECKED_QUERIES)
    started = time.perf_counter()
    best = {
        row: extractOne(hash_words(queries[row]), stored, scorer=Levenshtein.normalized_similarity)[1]
        for row in checked
    }
    exhaustive = (time.perf_counter() - started) / len(checked)
    near = [row for row in checked if best[row] >= 0.5]
    hits = sum(bool(found[row]) and found[row][0].similarity >= min(int(100 * best[row]), 99) for row in near)
    print(f"A query takes {1000 * ours:.2f} ms, and {1000 * exhaustive:.0f} ms by exhaustive search.")
    print(f"The nearest source is found for {hits} of the {len(near)} queries that have one of 50% or more.")


if __name__ == "__main__":
    main()
