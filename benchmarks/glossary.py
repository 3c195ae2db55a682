"""How many of a glossary's terms reach the output, and what that does to BLEU and to the speed."""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from measuring import DRAGOMAN, describe_processor

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.metrics.bleu import corpus_scores
from dragoman.text.glossary import Glossary


def aligned_terms(source, target, alignment):
    """Yield each longer source word with its target words, if no other word is linked to those."""
    links = [tuple(map(int, link.split("-"))) for link in alignment.split()]
    target_words = target.split()
    for position, word in enumerate(source.split()):
        linked = [j for i, j in links if i == position]
        if not linked or not word.isalpha() or len(word) <= 3:
            continue
        first = min(linked)
        last = max(linked)
        is_consistent = all(i == position for i, j in links if first <= j <= last)
        term = target_words[first : last + 1]
        if is_consistent and "".join(term).isalpha():
            yield word, " ".join(term)


def draw_terms(arguments, pairs):
    """Return a random glossary of the test set's words that the references nearly always translate in one way."""
    command = *DRAGOMAN, "align", arguments.test, arguments.train, "--from=en", f"--to={arguments.to}", "--pretokenized"
    alignments = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    word_counts = Counter(word for source, _ in pairs for word in source.split())
    term_counts = Counter[tuple[str, str]]()
    for (source, target), alignment in zip(pairs, alignments, strict=False):
        term_counts.update(aligned_terms(source, target, alignment))
    steady = sorted((word, term) for (word, term), count in term_counts.items() if count >= 0.8 * word_counts[word])
    return random.Random(0).sample(steady, arguments.terms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a tokenised corpus, to align the test set with")
    parser.add_argument("test")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--to", default="de")
    parser.add_argument("--terms", type=int, default=200)
    arguments = parser.parse_args()

    pairs = read_pairs(arguments.test, "en", arguments.to)
    sources, references = zip(*pairs, strict=True)
    terms = draw_terms(arguments, pairs)
    glossary = Glossary(terms)
    constraints = [(row, match.target) for row, source in enumerate(sources) for match in glossary.find(source)]
    print(describe_processor())
    print(f"{len(terms)} terms, {len(constraints)} times in all")
    with tempfile.TemporaryDirectory() as scratch:
        glossary_file = Path(scratch, "terms.tsv")
        glossary_file.write_text("".join(f"{source}\t{target}\n" for source, target in terms), "utf-8")
        for model in arguments.models:
            for label, path in {"without": None, "with": glossary_file}.items():
                translator = dragoman.load(model, source="en", target=arguments.to, glossary=path)
                started = time.perf_counter()
                hypotheses = translator.translate(sources)
                seconds = time.perf_counter() - started
                hits = [re.search(rf"(?<!\w){re.escape(term)}(?!\w)", hypotheses[row]) for row, term in constraints]
                term_recall = sum(map(bool, hits)) / len(constraints)
                bleu = corpus_scores(hypotheses, references, arguments.to, pretokenized=True).bleu
                print(f"{model}, {label}: {term_recall:.1%}, BLEU {bleu:.2f}, {seconds:.1f} s")


if __name__ == "__main__":
    main()
