"""Learn to parse questions into logical forms, and answer them from GeoQuery's facts."""

import argparse
import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "ccg"))  # for the grammar, the chart and the log-linear model

from geobase import Geobase, write_answer
from induction import ROUNDS, train
from lexicon import Lexicon, Names, Question, read_names, split_words
from loglinear import load_weights, save_weights
from semantic_parser import MAX_WORDS, SemanticParser
from terms import Term, read_term, write_term

from dragoman import DragomanError
from dragoman.api.arguments import read_pairs
from dragoman.core.files import write_lines
from dragoman.runtime.hardware import Hardware

_LEXICON = "lexicon.json"
_WEIGHTS = "weights.safetensors"


def find_file(folder: Path, name: str) -> Path:
    """Return the path of a file that may be compressed."""
    return folder / f"{name}.gz" if (folder / f"{name}.gz").exists() else folder / name


def read_questions(prefix: Path) -> list[Question]:
    """Read questions from `.en`, and their forms from `.lf`."""
    questions = []
    for line, (text, form) in enumerate(read_pairs(prefix, "en", "lf"), 1):
        try:
            questions.append(Question(split_words(text), read_term(form)))
        except DragomanError as error:
            raise DragomanError(f"{prefix}.lf, line {line}: {error}. Mend the form.") from None
    return questions


def parse_all(parser: SemanticParser, questions: Sequence[Question]) -> list[Term | None]:
    """Return the best form of each question that has any."""
    return [derivation and derivation.form for derivation in (parser.parse(words) for words, _ in questions)]


def parse_fold(questions: Sequence[Question], names: Names, rounds: int, folds: int, fold: int) -> list[Term | None]:
    """Parse one fold of the questions, having learnt from the others."""
    others = [question for place, question in enumerate(questions) if place % folds != fold]
    return parse_all(train(others, names, rounds), questions[fold::folds])


def report(questions: Sequence[Question], forms: Sequence[Term | None], geobase: Geobase) -> None:
    """Print the shares of the questions that are parsed, that have the exact form, and that get its answer."""
    parsed = [(form, question.form) for form, question in zip(forms, questions, strict=True) if form is not None]
    counts = {
        "parsed": len(parsed),
        "exact forms": sum(form == gold for form, gold in parsed),
        "right answers": sum(form == gold or geobase.answer(form) == geobase.answer(gold) for form, gold in parsed),
    }
    for name, count in counts.items():
        print(f"{name}: {count} of {len(questions)}, {count / len(questions):.1%}")


def ask(parser: SemanticParser, geobase: Geobase) -> None:
    """Answer each line of standard input."""
    for words in map(split_words, filter(str.strip, sys.stdin)):
        if len(words) > MAX_WORDS:
            print(f"That is over the limit of {MAX_WORDS} words. Ask more briefly.")
        elif derivation := parser.parse(words):
            answer = write_answer(geobase.answer(derivation.form))
            print(write_term(derivation.form), *derivation.lines(words), f"Answer: {answer}", sep="\n")
        else:
            print("I cannot parse that question. Try other words.")
        print(flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "data", type=Path, help="a folder with lambda-train, lambda-test, np-list.lex and geobase.facts"
    )
    options.add_argument("out", type=Path, help="for the model and test.lf")
    options.add_argument("--rounds", type=int, default=ROUNDS, choices=range(1, 21), metavar="N", help="of training")
    options.add_argument("--ask", action="store_true", help="answer the lines of standard input, with the model in OUT")
    options.add_argument("--folds", type=int, choices=range(2, 21), metavar="N", help="only cross-validate on training")
    arguments = options.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    data = arguments.data
    out = arguments.out
    geobase = Geobase(find_file(data, "geobase.facts"))
    names = read_names(find_file(data, "np-list.lex"), geobase.names())

    if arguments.ask and (out / _LEXICON).exists():
        ask(SemanticParser(Lexicon.load(out / _LEXICON, names), load_weights(out / _WEIGHTS)), geobase)
        return
    training = read_questions(data / "lambda-train")
    if folds := arguments.folds:
        with ProcessPoolExecutor(Hardware.choose(None).threads) as pool:
            by_fold = pool.map(partial(parse_fold, training, names, arguments.rounds, folds), range(folds))
            forms = [form for fold in by_fold for form in fold]
        report([question for fold in range(folds) for question in training[fold::folds]], forms, geobase)
        return
    test = [] if arguments.ask else read_questions(data / "lambda-test")
    out.mkdir(parents=True, exist_ok=True)
    parser = train(training, names, arguments.rounds)
    save_weights(out / _WEIGHTS, parser.weights)
    parser.lexicon.save(out / _LEXICON)
    if arguments.ask:
        ask(parser, geobase)
    else:
        forms = parse_all(parser, test)
        write_lines(out / "test.lf", ("" if form is None else write_term(form) for form in forms))
        report(test, forms, geobase)


if __name__ == "__main__":
    try:
        main()
    except DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
