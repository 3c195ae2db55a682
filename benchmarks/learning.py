"""What learning gains and costs, and how well confidence foretells chrF. The model is copied, and stays as it is."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import sacrebleu
from measuring import describe_processor

import dragoman
from dragoman.api.arguments import read_pairs


def bleu(translations, pairs):
    return sacrebleu.corpus_bleu(translations, [[target for _, target in pairs]]).score


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def report_returned(translator, pairs):
    latest = dict(pairs)
    same = sum(
        text == target.strip()
        for text, target in zip(map(str.strip, translator.translate(latest)), latest.values(), strict=True)
    )
    print(f"{same:,} of {len(latest):,} learnt sources come back as learnt.")


def online(translator, test, _):
    """Go through the test set in order, and learn each reference after translating its source."""
    before = translator.translate(source for source, _ in test)
    translations = []
    seconds = []
    for pair in test:
        translations += translator.translate(pair[:1])
        seconds.append(timed(translator.learn, [pair])[1])
    print(f"BLEU {bleu(before, test):.2f} without learning, and {bleu(translations, test):.2f} with it.")
    print(f"Learning a pair took {1000 * statistics.mean(seconds):.1f} ms, and at most {1000 * max(seconds):.1f} ms.")
    report_returned(translator, test)


def batch(translator, test, others):
    """Learn another corpus at once."""
    sources = [source for source, _ in test]
    before, seconds_before = timed(translator.translate, sources)
    _, seconds = timed(translator.learn, others)
    after, seconds_after = timed(translator.translate, sources)
    print(f"Learning {len(others):,} pairs took {seconds:.1f} s.")
    print(f"Before: BLEU {bleu(before, test):.2f} in {seconds_before:.1f} s.")
    print(f"After: BLEU {bleu(after, test):.2f} in {seconds_after:.1f} s.")
    report_returned(translator, others)


def many(translator, test, others, count=100_000):
    """Learn 100,000 pairs, each made of the first half of one pair of the other corpus and the second of another."""
    rng = random.Random(0)
    halves = [
        [(words[: len(words) // 2], words[len(words) // 2 :]) for words in map(str.split, pair)] for pair in others
    ]
    pairs = {}
    while len(pairs) < count:
        source, target = (" ".join(start[0] + end[1]) for start, end in zip(*rng.sample(halves, 2), strict=True))
        pairs[source] = target
    sources = [source for source, _ in test]
    translator.translate(sources[:100])
    _, before = timed(translator.nbest, sources, 1)
    _, seconds = timed(translator.learn, pairs.items())
    _, after = timed(translator.nbest, sources, 1)
    print(f"Learning {count:,} pairs took {seconds:.1f} s.")
    print(
        f"Translating took {before:.1f} s before and {after:.1f} s after, with reading them: {after / before - 1:+.0%}."
    )


def confidence(translator, test, _):
    """Compare confidence with sentence chrF."""
    best = [candidates[0] for candidates in translator.nbest((source for source, _ in test), 1)]
    expected = np.array([translation.confidence for translation in best])
    scores = np.array(
        [
            sacrebleu.sentence_chrf(translation.text, [pair[1]]).score
            for translation, pair in zip(best, test, strict=True)
        ]
    )
    ranks = [
        (np.searchsorted(np.sort(side), side) + np.searchsorted(np.sort(side), side, "right"))
        for side in (expected, scores)
    ]
    deciles = np.array_split(np.argsort(expected, kind="stable"), 10)
    worst = np.argsort(scores, kind="stable")[: len(deciles[0])]
    print(f"BLEU is {bleu([translation.text for translation in best], test):.2f}.")
    print(f"Spearman's correlation is {np.corrcoef(*ranks)[0, 1]:.3f}.")
    print(f"The lowest tenth holds {np.isin(worst, deciles[0]).mean():.1%} of the worst tenth.")
    print("Decile | Confidence | chrF | Mean error | Mean absolute error")
    for number, rows in enumerate(deciles, 1):
        errors = expected[rows] - scores[rows]
        means = (values.mean() for values in (expected[rows], scores[rows], errors, np.abs(errors)))
        print(" | ".join([str(number), *(f"{mean:.1f}" for mean in means)]))


def main():
    experiments = {function.__name__: function for function in (online, batch, many, confidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("model", type=Path, help="a folder of ours")
    parser.add_argument("test", type=Path, help="a corpus")
    parser.add_argument("others", type=Path, nargs="?", help="the corpus to learn, for `batch` and `many`")
    arguments = parser.parse_args()
    print(describe_processor())
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns("checkpoint.*", "learnt.*")
        translator = dragoman.load(shutil.copytree(arguments.model, Path(folder, "model"), ignore=ignored))
        test, others = (
            path and read_pairs(path, translator.source, translator.target)
            for path in (arguments.test, arguments.others)
        )
        experiments[arguments.experiment](translator, test, others)


if __name__ == "__main__":
    main()
