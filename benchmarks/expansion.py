"""What phrase-table expansion does with 3,000 pairs of Multi30k, the rest of its English, and mono.de."""

import argparse
import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from measuring import describe_processor

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.core.cooccurrence import l2_normalize
from dragoman.core.files import write_lines
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.metrics.bleu import corpus_scores
from dragoman.phrase.expansion.neighbours import nearest_neighbours

PAIRS = 3000


def read_guesses(folder):
    """Return, by source word, the target words of each entry that expansion added, the likeliest entry first."""
    model = read_phrase_model(folder)
    table = model.tables.table
    decode = model.pipeline.vocabulary.decode
    entries = np.flatnonzero(table.scores[:, -1])
    entries = entries[np.argsort(-table.scores[entries, -2])]
    sources = table.sources.sequences(table.source_nodes(entries)).to_lists()
    targets = table.targets.take(entries).to_lists()
    guesses = defaultdict(list)
    for source, target in zip(sources, targets, strict=True):
        guesses[" ".join(decode(source))].append(set(decode(target)))
    return guesses


def report_guesses(guesses, training, monolingual, test):
    """Print how many OOV tokens of the test set have a right guess, which is one whose words the reference holds."""
    vocabulary = {word for source, _ in training for word in source.split()}
    mono_vocabulary = {word for source in monolingual for word in source.split()}
    oov = [(word, set(target.split())) for source, target in test for word in source.split() if word not in vocabulary]
    in_mono = [(word, reference) for word, reference in oov if word in mono_vocabulary]
    guessed = [(word, reference) for word, reference in in_mono if guesses[word]]
    first_right = sum(guesses[word][0] <= reference for word, reference in guessed)
    any_right = sum(any(guess <= reference for guess in guesses[word]) for word, reference in guessed)
    copy_right = sum(word in reference for word, reference in guessed)
    print(f"{len(oov)} unknown tokens, {len(in_mono)} in the further English, {len(guessed)} with candidates;")
    print(
        f"  of those, the first is right for {first_right}, some for {any_right}, and a copy would be for {copy_right}"
    )


def compare_search():
    """Compare the approximate nearest-neighbour search with the exact one, on 50,000 points in clusters."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((2000, 456), np.float32)
    points = l2_normalize(centres.repeat(25, axis=0) + 2 * rng.standard_normal((50_000, 456), np.float32))
    nearest_neighbours(centres[:1], points[:1], 1, 1)  # loads the kernels

    started = time.perf_counter()
    approximate = nearest_neighbours(centres, points, 100, 1)
    approximate_seconds = time.perf_counter() - started

    started = time.perf_counter()
    exact = np.vstack([np.argpartition(-block @ points.T, 10)[:, :10] for block in np.split(centres, 10)])
    ratio = (time.perf_counter() - started) / approximate_seconds

    recall = np.mean([np.isin(best, candidates).mean() for best, candidates in zip(exact, approximate, strict=True)])
    print(f"Search by bits: {ratio:.1f} times as fast as by products; its 100 hold {recall:.1%} of the nearest 10")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="tokenised Multi30k")
    parser.add_argument("work", type=Path, help="a new folder for the models")
    parser.add_argument("--test", default="test2016")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data
    work = arguments.work

    pairs = read_pairs(data / "train", "en", "de")
    test = read_pairs(data / arguments.test, "en", "de")
    monolingual = [source for source, _ in pairs[PAIRS:]]
    work.mkdir(parents=True)
    write_lines(work / "train.tsv", map("\t".join, pairs[:PAIRS]))
    write_lines(work / "mono.en", monolingual)
    train = partial(
        dragoman.train,
        work / "train.tsv",
        source="en",
        target="de",
        arch="phrase",
        pretokenized=True,
        threads=1,
        dev=data / "val",
        mono=data / "mono.de.gz",
    )

    print(describe_processor())
    for name, source_mono in {"plain": None, "expanded": work / "mono.en"}.items():
        scores = []
        seconds = []
        for seed in range(1, arguments.seeds + 1):
            started = time.perf_counter()
            translator = train(output=work / f"{name}{seed}", seed=seed, source_mono=source_mono)
            seconds.append(time.perf_counter() - started)
            translations = translator.translate([source for source, _ in test])
            scores.append(corpus_scores(translations, [target for _, target in test], "de", pretokenized=True))
        by_seed = ", ".join(f"{score.bleu:.2f} / {score.chrf:.2f}" for score in scores)
        print(f"{name}: BLEU / chrF {by_seed}; {statistics.median(seconds):.0f} s", flush=True)
    report_guesses(read_guesses(work / "expanded1"), pairs[:PAIRS], monolingual, test)
    compare_search()


if __name__ == "__main__":
    main()
