"""Train a CCG supertagger, parse with its scores, and say how well both do."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from categories import read_category
from dependencies import dependencies
from parsing import Phrase, parse
from tagger import Sentences, Tagger

from dragoman import DragomanError
from dragoman.api.arguments import read_pairs, start_budget
from dragoman.core.files import write_lines


def read(prefix: Path) -> tuple[Sentences, Sentences]:
    """The words of each sentence, and their tags."""
    pairs = [(words.split(), tags.split()) for words, tags in read_pairs(prefix, "en", "ccg")]
    for line, (words, tags) in enumerate(pairs, 1):
        if len(words) != len(tags) or not words:
            raise DragomanError(f"{prefix}, line {line}: {len(words)} words have {len(tags)} tags. Give one for each.")
    return [words for words, _ in pairs], [tags for _, tags in pairs]


def derive(choices: Sequence[dict[str, float]]) -> Phrase | None:
    return parse([{read_category(tag): score for tag, score in reversed(own.items())} for own in choices])


def describe(words: Sequence[str], derivation: Phrase | None) -> str:
    links = [
        f"{words[head]} {category} {slot} → {words[argument]}"
        for head, category, slot, argument in sorted(dependencies(derivation), key=lambda own: (own.head, *own[2:]))
    ]
    return "\n".join([" ".join(words), *(derivation.lines(words) if derivation else ["no parse"]), *links, ""])


def assess(tagger: Tagger, data: Path, name: str, out: Path) -> None:
    sentences, gold = read(data / name)
    choices = list(map(tagger.choices, sentences))
    best = [[next(iter(word)) for word in own] for own in choices]
    write_lines(out / f"{name}.ccg", map(" ".join, best))
    hits = [one == other for pair in zip(best, gold, strict=True) for one, other in zip(*pair, strict=True)]

    references, derivations = [derive([{tag: 0} for tag in own]) for own in gold], list(map(derive, choices))
    write_lines(out / f"{name}.parses", map(describe, sentences, derivations))
    print(f"{name}: supertag accuracy {sum(hits) / len(hits):.2%}")
    for origin, own in {"gold": references, "predicted": derivations}.items():
        print(f"{name}: coverage from {origin} tags {sum(map(bool, own)) / len(own):.2%}")
    pairs = [
        (dependencies(one), dependencies(other)) for one, other in zip(references, derivations, strict=True) if one
    ]
    f1 = 2 * sum(len(one & other) for one, other in pairs) / max(sum(len(one) + len(other) for one, other in pairs), 1)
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

    tagger = Tagger(*(training := read(arguments.data / "train")))
    arguments.out.mkdir(parents=True, exist_ok=True)
    tagger.learn(training, read(arguments.data / "dev"), arguments.out, start_budget(None, arguments.steps))
    if arguments.parse:
        for words in filter(None, map(str.split, sys.stdin)):
            print(describe(words, derive(tagger.choices(words))), flush=True)
    else:
        for name in ("dev", "test"):
            assess(tagger, arguments.data, name, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
