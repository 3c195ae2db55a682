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


def draw_terms(arguments, pairs):
    """Words of the test set with the reference's words that are linked to them, if that holds wherever they occur."""
    command = *DRAGOMAN, "align", arguments.test, arguments.train, "--from=en", f"--to={arguments.to}", "--pretokenized"
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    linked, seen = Counter(), Counter(word for source, _ in pairs for word in source.split())
    for (source, target), line in zip(pairs, lines, strict=False):
        links, targets = [tuple(map(int, link.split("-"))) for link in line.split()], target.split()
        for place, word in enumerate(source.split()):
            own = sorted(other for one, other in links if one == place)
            is_apart = own and all(one == place for one, other in links if own[0] <= other <= own[-1])
            if (
                is_apart
                and word.isalpha()
                and len(word) > 3
                and (term := " ".join(targets[own[0] : own[-1] + 1])).replace(" ", "").isalpha()
            ):
                linked[word, term] += 1
    steady = sorted(pair for pair, count in linked.items() if count >= 0.8 * seen[pair[0]])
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
    terms, (sources, references) = draw_terms(arguments, pairs), zip(*pairs, strict=True)
    wanted = [(row, match.target) for row, text in enumerate(sources) for match in Glossary(terms).find(text)]
    print(describe_processor(), f"{len(terms)} terms, {len(wanted)} times in all", sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "terms.tsv")).write_text("".join(f"{one}\t{other}\n" for one, other in terms), "utf-8")
        for model in arguments.models:
            for glossary in (None, path):
                translator = dragoman.load(model, source="en", target=arguments.to, glossary=glossary)
                started, found = time.perf_counter(), translator.translate(sources)
                seconds = time.perf_counter() - started
                met = sum(bool(re.search(rf"(?<!\w){re.escape(term)}(?!\w)", found[row])) for row, term in wanted)
                bleu = corpus_scores(found, references, arguments.to, pretokenized=True).bleu
                title = f"{model}, {'with' if glossary else 'without'}"
                print(f"{title}: {met / len(wanted):.1%}, BLEU {bleu:.2f}, {seconds:.1f} s")


if __name__ == "__main__":
    main()
