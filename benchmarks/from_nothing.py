"""Training without a pretrained model, for scarce and distant languages: chrF++, BLEU, the length ratio and RIBES.

A model that is in the work folder already is only scored.
"""

import argparse
from itertools import combinations
from math import exp
from pathlib import Path
from statistics import fmean

import sacrebleu
from measuring import DRAGOMAN, describe_processor, measure

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.engines.phrase.scarcity import SCARCE_SETTINGS
from dragoman.metrics.bleu import bleu_metric

RECIPE = ["--arch=phrase", "--set=respell=true", *(f"--set={name}={value}" for name, value in SCARCE_SETTINGS.items())]
SYSTEMS = {
    "default": ["--init=none"],
    "phrases": ["--arch=phrase"],
    "recipe": RECIPE,
    "held-out": RECIPE,  # without the development set
    "no-word-forms": [*RECIPE, "--set=word_forms=false"],
    "no-backoff": [*RECIPE, "--set=backoff=false"],
    "no-respelling": [*RECIPE, "--set=respell=false"],
    "for-bleu": [*RECIPE, "--metric=bleu"],
    "for-chrf": [*RECIPE, "--metric=chrf"],
}


def ribes(translation, reference):
    """Return RIBES (Isozaki et al. 2010) over characters: the order of those that the reference has too."""
    translation, reference = ("".join(text.split()) for text in (translation, reference))
    ranks = [rank for place in range(len(translation)) if (rank := find_rank(translation, place, reference)) >= 0]
    if len(ranks) < 2:
        return float(translation == reference)
    ascending = fmean(first < second for first, second in combinations(ranks, 2))
    brevity_penalty = min(1, exp(1 - len(reference) / len(translation)))
    return ascending * (len(ranks) / len(translation)) ** 0.25 * brevity_penalty**0.1


def find_rank(translation, place, reference):
    """Return where a character stands in the reference, by its shortest context that both have once, or else -1."""
    for reach in range(len(translation)):
        contexts = [(place - reach, place + 1), (place, place + reach + 1)]
        shared = [(start, end) for start, end in contexts if 0 <= start < end <= len(translation)]
        shared = [(start, end) for start, end in shared if translation[start:end] in reference]
        for start, end in shared:
            ngram = translation[start:end]
            if all(text.find(ngram) == text.rfind(ngram) for text in (translation, reference)):
                return reference.find(ngram) + place - start
        if not shared:
            break
    return -1


def score(translations, references, language):
    """Return the cells of a row. A pair without a reference is left out, as the AmericasNLP tasks do."""
    kept = [(text.strip(), reference.strip()) for text, reference in zip(translations, references, strict=True)]
    texts, references = zip(*(pair for pair in kept if pair[1]), strict=True)
    bleu = bleu_metric(language, pretokenized=False).corpus_score(texts, [references])
    chrf = sacrebleu.corpus_chrf(texts, [references], word_order=2)
    order = 100 * fmean(map(ribes, texts, references))
    return [f"{figure:.2f}" for figure in (chrf.score, bleu.score, bleu.ratio, order)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train, dev and the test sets")
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("work", type=Path, help="a folder for the models")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["phrases", "default"])
    parser.add_argument("--sets", nargs="+", default=["test"])
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    corpus = arguments.corpus
    common = [f"--from={arguments.source}", f"--to={arguments.target}", f"--threads={arguments.threads}"]
    print(describe_processor())
    print("| System | Set | chrF++ | BLEU | Length ratio | RIBES |\n|---|---|--:|--:|--:|--:|")
    for name in arguments.systems:
        model = arguments.work / f"{name}-{arguments.source}-{arguments.target}"
        if not model.exists():
            dev = [] if name == "held-out" else ["--dev", corpus / "dev"]
            flags = [*dev, *common, *SYSTEMS[name], "--minutes", arguments.minutes, "-o", model]
            cost = measure(*DRAGOMAN, "train", corpus / "train", *flags)
            model.with_suffix(".log").write_text(f"{cost.output}{cost.seconds:.0f} s, {cost.megabytes:.0f} MB\n")
        translator = dragoman.load(model, threads=arguments.threads)
        for test in arguments.sets:
            sources, references = zip(*read_pairs(corpus / test, arguments.source, arguments.target), strict=True)
            translations = translator.translate(sources)
            model.with_suffix(f".{test}").write_text("\n".join([*translations, ""]), encoding="utf-8")
            print(f"| {' | '.join([name, test, *score(translations, references, arguments.target)])} |", flush=True)


if __name__ == "__main__":
    main()
