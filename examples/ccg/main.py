"""Train a CCG supertagger, parse with its scores, and say how well both do."""

import argparse
import logging
import sys
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

import torch
from categories import read_category
from dependencies import dependencies
from parsing import Phrase, parse
from tagger import Sentences, Tagger

from dragoman import DragomanError
from dragoman.api.arguments import read_pairs, start_budget
from dragoman.core.files import write_lines


def read_tagged(prefix: Path) -> tuple[Sentences, Sentences]:
    """Return the words of each sentence, and their tags."""
    pairs = [(words.split(), tags.split()) for words, tags in read_pairs(prefix, "en", "ccg")]
    for line, (words, tags) in enumerate(pairs, 1):
        if len(words) != len(tags) or not words:
            raise DragomanError(f"{prefix}, line {line}: {len(words)} words have {len(tags)} tags. Give one for each.")
    return [words for words, _ in pairs], [tags for _, tags in pairs]


def derive(tag_scores: Sequence[dict[str, float]]) -> Phrase | None:
    """Parse a sentence from each word's scored tags. Of two spellings of a category, the first counts."""
    return parse([{read_category(tag): score for tag, score in reversed(scores.items())} for scores in tag_scores])


def describe(words: Sequence[str], derivation: Phrase | None) -> str:
    """Return a sentence with its derivation and its dependencies, for a person to read."""
    lines = [" ".join(words)]
    lines += derivation.lines(words) if derivation else ["no parse"]
    for head, category, slot, argument in sorted(dependencies(derivation), key=attrgetter("head", "slot", "argument")):
        lines.append(f"{words[head]} {category} {slot} → {words[argument]}")
    return "\n".join(lines) + "\n"


def dependency_f1(references: Sequence[Phrase | None], derivations: Sequence[Phrase | None]) -> float:
    """Return the F1 of labelled dependencies, over the sentences that have a reference."""
    matches = 0
    total = 0
    for reference, derivation in zip(references, derivations, strict=True):
        if reference:
            gold = dependencies(reference)
            predicted = dependencies(derivation)
            matches += len(gold & predicted)
            total += len(gold) + len(predicted)
    return 2 * matches / max(total, 1)


def evaluate(tagger: Tagger, data: Path, name: str, out: Path) -> None:
    """Tag and parse the set called `name`, write the results to `out`, and print the scores."""
    sentences, gold_tags = read_tagged(data / name)
    tag_scores = [tagger.score_tags(words) for words in sentences]
    best_tags = [[next(iter(scores)) for scores in sentence] for sentence in tag_scores]
    write_lines(out / f"{name}.ccg", map(" ".join, best_tags))
    hits = [best == gold for best, gold in zip(chain(*best_tags), chain(*gold_tags), strict=True)]
    print(f"{name}: supertag accuracy {sum(hits) / len(hits):.2%}")

    references = [derive([{tag: 0} for tag in tags]) for tags in gold_tags]
    derivations = [derive(sentence) for sentence in tag_scores]
    write_lines(out / f"{name}.parses", map(describe, sentences, derivations))
    for origin, parses in {"gold": references, "predicted": derivations}.items():
        print(f"{name}: coverage from {origin} tags {sum(map(bool, parses)) / len(parses):.2%}")
    f1 = dependency_f1(references, derivations)
    print(f"{name}: labelled dependency F1 {f1:.2%}, against this parser's own parses of the gold tags")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train, dev and test, each as .en and .ccg")
    parser.add_argument("out", type=Path, help="for the model, test.ccg and test.parses")
    parser.add_argument("--steps", type=int, default=2000, help="of training")
    parser.add_argument("--parse", action="store_true", help="parse the tokenised lines of standard input instead")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.manual_seed(1)

    training = read_tagged(arguments.data / "train")
    tagger = Tagger(*training)
    arguments.out.mkdir(parents=True, exist_ok=True)
    tagger.learn(training, read_tagged(arguments.data / "dev"), arguments.out, start_budget(None, arguments.steps))
    if arguments.parse:
        for words in filter(None, map(str.split, sys.stdin)):
            print(describe(words, derive(tagger.score_tags(words))), flush=True)
    else:
        for name in ("dev", "test"):
            evaluate(tagger, arguments.data, name, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
