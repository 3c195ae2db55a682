"""Train and score every architecture under one protocol, and print their table in docs/benchmarks.md.

Each result is kept in the work folder, so the same command goes on where it stopped.
"""

import argparse
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines
from dragoman.metrics.bleu import corpus_scores

LANGUAGE_MODELS = ("xl", "transformer", "dynconv", "conv", "rnn")
TRANSLATORS = ("transformer", "rnn", "dynconv")
RARE = 5  # occurrences in the training targets, at most
SMALL_LINES, SMALL_STEPS = 2000, 800
SEARCHED_LINES = 200
MASKS = {
    "no dropout": {"dropout": 0, "recurrent_dropout": 0},
    "a new mask at each step": {"dropout": 0.4, "recurrent_dropout": 0.25, "shared_masks": False},
    "shared masks": {"dropout": 0.4, "recurrent_dropout": 0.25, "shared_masks": True},
}

Row = tuple[str, ...]


class Bench:
    def __init__(self, ptb: Path, multi30k: Path, work: Path, minutes: float) -> None:
        self.ptb, self.multi30k, self.work, self.minutes = ptb, multi30k, work, minutes
        work.mkdir(parents=True, exist_ok=True)

    def language_models(self) -> Iterator[Row]:
        text, dev, test = (self.ptb / f"{name}.en.gz" for name in ("train", "valid", "test"))
        ngram = self.train("lm-ngram", "lm", "train", text)
        yield "**Language models**", "**Parameters**", "**Epochs**", "**Perplexity**", "**With the 5-gram**"
        yield "`ngram`", "", "", f"{self.perplexity(ngram, test):.1f}", ""
        for arch in LANGUAGE_MODELS:
            model = self.train(f"lm-{arch}", "lm", "train", text, "--dev", dev, "--arch", arch, *self.time(1))
            alone, mixed = self.perplexity(model, test), self.perplexity(model, test, "--with", ngram, "--dev", dev)
            yield f"`{arch}`", *self.size(model), f"{alone:.1f}", f"{mixed:.1f}"

    def translators(self) -> Iterator[Row]:
        yield "**Translators**", "**Parameters**", "**Epochs**", "**BLEU**", "**Rare words**"
        first, *others = models = [self.transformer, *map(self.member, TRANSLATORS[1:])]
        for arch, model in zip(TRANSLATORS, models, strict=True):
            yield f"`{arch}`", *self.size(model), *self.quality(arch, model)
        joined = [f"--with={model}" for model in others]
        yield "All three, equal weights", "", "", *self.quality("ensemble", first, *joined)
        ngram = self.train("lm-ngram-de", "lm", "train", self.multi30k / "train.de.gz")
        joined.append(f"--with={ngram}")
        tuned = self.work / "tuned"
        yield "All three and a 5-gram", "", "", *self.quality("fused", first, *joined)
        self.once("tuned", lambda: run("tune", first, self.multi30k / "val", *joined, "-o", tuned))
        yield "The same, tuned", "", "", *self.quality("tuned", tuned, *joined)

    def units(self) -> Iterator[Row]:
        yield "**Units**", "**Parameters**", "**Epochs**", "**BLEU**", "**Rare words**"
        words, subwords = (self.translator(own, f"--set=units={own}", *self.time(0.3)) for own in ("words", "subwords"))
        for title, unknown in (("Words", "mark"), ("Words, copied", "copy"), ("Words, dictionary", "dictionary")):
            yield title, *self.size(words), *self.quality(unknown, words, f"--unknown={unknown}")
        yield "Subwords", *self.size(subwords), *self.quality("subwords", subwords)

    def masks(self) -> Iterator[Row]:
        yield "**Dropout in an LSTM**", "**Parameters**", "**Epochs**", "**Perplexity**", "**At the last step**"
        text, dev = self.head(self.ptb / "train.en.gz", SMALL_LINES), self.head(self.ptb / "valid.en.gz", 200)
        for title, settings in MASKS.items():
            settings = {"units": "words", "width": 128, "layers": 1, "token_dropout": 0, **settings}
            flags = ["--arch=rnn", f"--steps={SMALL_STEPS}", *(f"--set={key}={own}" for key, own in settings.items())]
            model = self.train(f"lm-{title}", "lm", "train", text, "--dev", dev, *flags)
            log = [json.loads(line) for line in read_lines(model / "log.jsonl")]
            losses = [entry["dev_loss"] for entry in log if "dev_loss" in entry]
            perplexity = self.perplexity(model, self.ptb / "test.en.gz")
            yield title.capitalize(), *self.size(model), f"{perplexity:.1f}", f"{losses[-1] - min(losses):+.2f} nats"

    def search_errors(self) -> Iterator[Row]:
        yield "**Misses of the best**", "**Proven**", "**Beam 1**", "**Beam 5**", "**Beam 10**"
        text = self.head(self.multi30k / "test2016.en.gz", SEARCHED_LINES)
        for penalty in (0, 1):
            exact, *beams = (
                self.translate(f"search {penalty} {flag}", self.transformer, text, f"--length-penalty={penalty}", flag)
                for flag in ("--search=exact", "--beam=1", "--beam=5", "--beam=10")
            )
            proven = [line for line, found in enumerate(exact) if found["exact"]]
            misses = [sum(exact[line]["score"] > own[line]["score"] + 1e-4 for line in proven) for own in beams]
            shares = (f"{count / max(len(proven), 1):.1%}" for count in misses)
            yield f"Length penalty {penalty}", f"{len(proven)} of {len(exact)}", *shares

    @cached_property
    def transformer(self) -> Path:
        return self.translator("translator-transformer", *self.time(1))

    def member(self, arch: str) -> Path:
        flags = [f"--arch={arch}", f"--set=vocabulary={self.transformer}", *self.time(1)]
        return self.translator(f"translator-{arch}", *flags)

    def translator(self, name: str, *flags: str) -> Path:
        corpora = [self.multi30k / "train", "--dev", self.multi30k / "val"]
        return self.train(name, "train", *corpora, "--from=en", "--to=de", "--arch=transformer", *flags)

    def train(self, name: str, *command: object) -> Path:
        def afresh() -> str:
            shutil.rmtree(self.work / name, ignore_errors=True)  # a resumed run would not be the same
            return run(*command, "--pretokenized", "-o", self.work / name)

        self.once(name, afresh)
        return self.work / name

    def time(self, share: float) -> list[str]:
        return [f"--minutes={share * self.minutes:g}", "--device=cpu"]

    def size(self, model: Path) -> Row:
        facts = json.loads(self.once(f"info {model.name}", lambda: run("info", model, "--json")))
        return f"{facts['parameters'] / 1e6:.1f}M", f"{facts['training']['epoch']:.1f}"

    def perplexity(self, model: Path, text: Path, *flags: object) -> float:
        name = f"perplexity {model.name}{' mixed' * bool(flags)}"
        output = self.once(name, lambda: run("lm", "perplexity", model, text, "--json", *flags))
        return json.loads(output.splitlines()[-1])["perplexity"]

    def translate(self, name: str, model: Path, text: Path, *flags: str) -> list[dict]:
        output = self.work / f"{name}.jsonl"
        self.once(f"translate {name}", lambda: run("translate", model, text, "--json", "-o", output, *flags))
        return [json.loads(line) for line in read_lines(output)]

    def quality(self, name: str, model: Path, *flags: str) -> Row:
        """BLEU, and the share of the references' rare words that the translations have."""
        found = [own["translation"] for own in self.translate(name, model, self.multi30k / "test2016.en.gz", *flags)]
        references = read_lines(self.multi30k / "test2016.de.gz")
        counts = Counter(word for line in read_lines(self.multi30k / "train.de.gz") for word in line.split())
        rare = [Counter(word for word in line.split() if counts[word] <= RARE) for line in references]
        recalled = sum((own & Counter(line.split())).total() for own, line in zip(rare, found, strict=True))
        bleu = corpus_scores(found, references, "de", pretokenized=True).bleu
        return f"{bleu:.2f}", f"{recalled / sum(own.total() for own in rare):.1%}"

    def head(self, path: Path, count: int) -> Path:
        (part := self.work / f"{path.stem}.{count}").write_text("\n".join(read_lines(path)[:count]), encoding="utf-8")
        return part

    def once(self, name: str, work: Callable[[], str]) -> str:
        if not (path := self.work / f"{name}.out").exists():
            path.write_text(work(), encoding="utf-8")
        return path.read_text(encoding="utf-8")


def run(*arguments: object) -> str:
    return measure(*DRAGOMAN, *arguments).output


def main() -> None:
    parts = ["language_models", "translators", "units", "masks", "search_errors"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptb", type=Path, help="a folder with train, valid and test.en.gz")
    parser.add_argument(
        "multi30k", type=Path, help="a folder with tokenised train, val and test2016, .en.gz and .de.gz"
    )
    parser.add_argument("work", type=Path, help="a folder for the models and the results")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()

    bench = Bench(arguments.ptb, arguments.multi30k, arguments.work, arguments.minutes)
    print(f"{describe_processor()}\n\n| | | | | |\n|---|--:|--:|--:|--:|")
    for part in arguments.only:
        for row in getattr(bench, part)():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
