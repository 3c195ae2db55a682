"""What phrase-table expansion does with 3,000 pairs of Multi30k, the rest of its English, and mono.de."""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from measuring import describe_processor

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.core.cooccurrence import unit_length
from dragoman.core.files import write_lines
from dragoman.engines.phrase.model import read_phrase_model
from dragoman.metrics.bleu import corpus_scores
from dragoman.phrase.expansion.neighbours import nearest

PAIRS = 3000


def read_guesses(folder):
    """By source word: the words of its guesses, the likeliest first."""
    model, found = read_phrase_model(folder), defaultdict(list)
    table, spell = model.tables.table, model.pipeline.vocabulary.decode
    entries = np.flatnonzero(table.scores[:, -1])
    entries = entries[np.argsort(-table.scores[entries, -2])]
    sides = table.sources.spell(table.source_nodes(entries)), table.targets.take(entries)
    for source, target in zip(*(side.to_lists() for side in sides), strict=True):
        found[" ".join(spell(source))].append(set(spell(target)))
    return found


def report_guesses(guesses, training, test):
    """A guess counts as right if the reference holds its words."""
    known, further = ({word for source, _ in own for word in source.split()} for own in training)
    tokens = [(word, set(target.split())) for source, target in test for word in source.split() if word not in known]
    met = [(word, reference) for word, reference in tokens if word in further]
    guessed = [(word, reference) for word, reference in met if guesses[word]]
    first = sum(guesses[word][0] <= reference for word, reference in guessed)
    some = sum(any(own <= reference for own in guesses[word]) for word, reference in guessed)
    copied = sum(word in reference for word, reference in guessed)
    print(f"{len(tokens)} unknown tokens, {len(met)} in the further English, {len(guessed)} with candidates;")
    print(f"  of those, the first is right for {first}, some for {some}, and a copy would be for {copied}")


def compare_search():
    """Near points lie about each query, among 50,000."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((2000, 456), np.float32)
    points = unit_length(centres.repeat(25, axis=0) + 2 * rng.standard_normal((50_000, 456), np.float32))
    nearest(centres[:1], points[:1], 1, 1)
    began = time.perf_counter()
    found = nearest(centres, points, 100, 1)
    between = time.perf_counter()
    exact = np.vstack([np.argpartition(-block @ points.T, 10)[:, :10] for block in np.split(centres, 10)])
    ratio = (time.perf_counter() - between) / (between - began)
    recall = np.mean([np.isin(best, own).mean() for best, own in zip(exact, found, strict=True)])
    print(f"Search by bits: {ratio:.1f} times as fast as by products; its 100 hold {recall:.1%} of the nearest 10")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="tokenised Multi30k")
    parser.add_argument("work", type=Path, help="a new folder for the models")
    parser.add_argument("--test", default="test2016")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    pairs, test = (read_pairs(data / name, "en", "de") for name in ("train", arguments.test))
    work.mkdir(parents=True)
    write_lines(work / "train.tsv", map("\t".join, pairs[:PAIRS]))
    write_lines(work / "mono.en", (source for source, _ in pairs[PAIRS:]))
    common = {"source": "en", "target": "de", "arch": "phrase", "pretokenized": True, "threads": 1}
    common |= {"dev": data / "val", "mono": data / "mono.de.gz"}
    print(describe_processor())
    for name, text in {"plain": None, "expanded": work / "mono.en"}.items():
        scores, seconds = [], []
        for seed in range(1, arguments.seeds + 1):
            began, folder = time.perf_counter(), work / f"{name}{seed}"
            translator = dragoman.train(work / "train.tsv", output=folder, seed=seed, source_mono=text, **common)
            seconds.append(time.perf_counter() - began)
            translations = translator.translate([source for source, _ in test])
            scores.append(corpus_scores(translations, [target for _, target in test], "de", pretokenized=True))
        listed = ", ".join(f"{own.bleu:.2f} / {own.chrf:.2f}" for own in scores)
        print(f"{name}: BLEU / chrF {listed}; {statistics.median(seconds):.0f} s", flush=True)
    report_guesses(read_guesses(work / "expanded1"), (pairs[:PAIRS], pairs[PAIRS:]), test)
    compare_search()


if __name__ == "__main__":
    main()
