"""Train a CCG supertagger and a chart parser, and say how well each way of joining them does."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch
from categories import read_category
from chart_parser import LOSSES
from dependencies import dependencies
from loglinear import load_weights, save_weights
from parsing import Phrase, parse
from scores import Analysis, count_matches, f1_interval, percentages
from system import System, train_parser
from tagger import Sentences, Tagger, TagScores
from treebank import read_derivation

from dragoman import DragomanError
from dragoman.api.arguments import read_pairs, start_budget
from dragoman.core.files import write_lines
from dragoman.formats.lines import read_lines
from dragoman.nn.dropout import seed_dropout

Decoder = Callable[[System, Sequence[str], TagScores], Phrase | None]

DECODERS: dict[str, Decoder] = {
    "A*": System.a_star,
    "pipeline": System.pipeline,
    "belief propagation": System.belief_propagation,
    "dual decomposition": System.dual_decomposition,
}
_HAMMING_COST = 2.0
_MAX_WORDS = 60


def read_tagged(prefix: Path) -> tuple[Sentences, Sentences]:
    """Return the words of each sentence, and their tags."""
    pairs = [(words.split(), tags.split()) for words, tags in read_pairs(prefix, "en", "ccg")]
    for line, (words, tags) in enumerate(pairs, 1):
        if len(words) != len(tags) or not words:
            raise DragomanError(f"{prefix}, line {line}: {len(words)} words have {len(tags)} tags. Give one for each.")
    return [words for words, _ in pairs], [tags for _, tags in pairs]


def read_references(prefix: Path) -> Iterator[Analysis]:
    """Yield tagged sentences. Having no trees, they get the derivation that A* finds from their tags."""
    for words, tags in zip(*read_tagged(prefix), strict=True):
        categories = list(map(read_category, tags))
        yield Analysis(words, categories, parse([{category: 0} for category in categories]))


def read_treebank(folder: Path, training: Sentences) -> Iterator[Analysis]:
    """Yield the derivations in a folder's `.ccg` files, but for those of training sentences."""
    seen = {tuple(map(str.lower, words)) for words in training}
    paths = sorted([*folder.glob("*.ccg"), *folder.glob("*.ccg.gz")])
    if not paths:
        raise DragomanError(f"{folder} has no .ccg file. Give a folder of derivations.")
    for path in paths:
        for number, line in enumerate(read_lines(path), 1):
            try:
                words, derivation = read_derivation(line) if line.strip() else ([], None)
            except DragomanError as error:
                raise DragomanError(f"{path}, line {number}: {error}") from None
            if derivation and tuple(map(str.lower, words)) not in seen:
                yield Analysis(words, derivation.tags(), derivation)


def analyse(system: System, sentences: Sentences, decode: Decoder) -> list[Analysis]:
    """Tag and parse. A sentence without a derivation keeps the tagger's own tags."""
    analyses = []
    for words, scores in zip(sentences, system.tagger.score_tags(sentences), strict=True):
        derivation = decode(system, words, scores) if len(words) <= _MAX_WORDS else None
        analyses.append(Analysis(words, derivation.tags() if derivation else system.best_tags(scores), derivation))
    return analyses


def describe(analysis: Analysis) -> str:
    """Return a sentence with its derivation and its dependencies, for a person to read."""
    words, _, derivation = analysis
    lines = [" ".join(words)]
    lines += derivation.lines(words) if derivation else ["no parse"]
    for head, category, slot, argument in sorted(dependencies(derivation), key=attrgetter("head", "slot", "argument")):
        lines.append(f"{words[head]} {category} {slot} → {words[argument]}")
    return "\n".join(lines) + "\n"


def evaluate(system: System, name: str, references: Sequence[Analysis], out: Path) -> None:
    """Print a row of scores for each decoder, and write the analyses of the last."""
    decoders = {"tagger alone": lambda *_: None} | DECODERS
    for method, decode in decoders.items():
        started = time.perf_counter()
        analyses = analyse(system, [reference.words for reference in references], decode)
        speed = len(analyses) / (time.perf_counter() - started)
        pairs = zip(references, analyses, strict=True)
        counts = np.array([count_matches(*pair, across_treebanks=name == "gold") for pair in pairs])
        accuracy, f1 = percentages(counts)
        coverage = 100 * np.mean([bool(analysis.derivation) for analysis in analyses])
        parsing = "{:.2f} ({:.1f}–{:.1f}) | {:.2f}".format(f1, *f1_interval(counts), coverage) if coverage else " | "
        print(f"| {name} | {method} | {accuracy:.2f} | {parsing} | {speed:,.0f} |", flush=True)
    write_lines(out / f"{name}.ccg", (" ".join(map(str, analysis.tags)) for analysis in analyses))
    write_lines(out / f"{name}.parses", map(describe, analyses))


def open_system(training: tuple[Sentences, Sentences], arguments: argparse.Namespace) -> System:
    """Train both models, or read whichever of them the output folder has already."""
    folder = arguments.out / arguments.loss
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    tagger = Tagger(*training, cost=0 if arguments.loss == "likelihood" else _HAMMING_COST)
    tagger.learn(training, read_tagged(arguments.data / "dev"), folder, start_budget(None, arguments.steps))
    path = folder / "parser.safetensors"
    if not path.exists():
        seed_dropout([1], torch.device("cpu"))
        save_weights(path, train_parser(tagger, *training, arguments.loss))
    return System(tagger, load_weights(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train, dev and test, each as .en and .ccg")
    parser.add_argument("out", type=Path, help="for the models, test.ccg and test.parses")
    parser.add_argument("--loss", choices=LOSSES, default="f1", help="any but likelihood trains by softmax-margin")
    parser.add_argument("--gold", type=Path, help="a folder of corrected derivations, to score against as well")
    parser.add_argument("--steps", type=int, default=2000, help="of the tagger's training")
    parser.add_argument("--parse", action="store_true", help="parse the tokenised lines of standard input instead")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    training = read_tagged(arguments.data / "train")
    sets = {} if arguments.parse else {name: list(read_references(arguments.data / name)) for name in ("dev", "test")}
    if arguments.gold:
        sets["gold"] = list(read_treebank(arguments.gold, training[0]))
    system = open_system(training, arguments)
    if arguments.parse:
        for words in filter(None, map(str.split, sys.stdin)):
            print(describe(*analyse(system, [words], System.dual_decomposition)), flush=True)
        return
    print("| Set | Decoder | Tags, % | Labelled F1 (95% interval) | Coverage, % | Sentences/s |")
    for name, references in sets.items():
        if references:
            evaluate(system, name, references, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
