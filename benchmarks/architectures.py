"""Train and score every architecture under one protocol, and print their table in docs/benchmarks.md.

Each result is kept in the work folder, so the same command goes on where it stopped.
"""

import argparse
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines
from dragoman.metrics.bleu import corpus_scores

LANGUAGE_MODELS = ("xl", "transformer", "dynconv", "conv", "rnn")
TRANSLATORS = ("transformer", "rnn", "dynconv")
MAX_RARE_COUNT = 5  # occurrences in the training targets
SMALL_LINES = 2000
SMALL_STEPS = 800
SEARCHED_LINES = 200
DROPOUT_SETTINGS: dict[str, dict[str, object]] = {
    "no dropout": {"dropout": 0, "recurrent_dropout": 0},
    "a new mask at each step": {"dropout": 0.4, "recurrent_dropout": 0.25, "shared_masks": False},
    "shared masks": {"dropout": 0.4, "recurrent_dropout": 0.25, "shared_masks": True},
}

Row = tuple[str, ...]


class Benchmark:
    """The parts of the table, each a method that yields its rows, and the cached commands behind them."""

    def __init__(self, ptb: Path, multi30k: Path, work: Path, minutes: float) -> None:
        self.ptb = ptb
        self.multi30k = multi30k
        self.work = work
        self.minutes = minutes
        work.mkdir(parents=True, exist_ok=True)

    def language_models(self) -> Iterator[Row]:
        """Compare the language models' perplexities, alone and interpolated with a 5-gram."""
        text, dev, test = (self.ptb / f"{name}.en.gz" for name in ("train", "valid", "test"))
        ngram = self.train("lm-ngram", "lm", "train", text)
        yield "**Language models**", "**Parameters**", "**Epochs**", "**Perplexity**", "**With the 5-gram**"
        yield "`ngram`", "", "", f"{self.perplexity(ngram, test):.1f}", ""
        for arch in LANGUAGE_MODELS:
            model = self.train(f"lm-{arch}", "lm", "train", text, "--dev", dev, "--arch", arch, *self.time_flags(1))
            alone = self.perplexity(model, test)
            interpolated = self.perplexity(model, test, "--with", ngram, "--dev", dev)
            yield f"`{arch}`", *self.size(model), f"{alone:.1f}", f"{interpolated:.1f}"

    def translators(self) -> Iterator[Row]:
        """Compare the translators, their ensemble, and its shallow fusion with a 5-gram."""
        yield "**Translators**", "**Parameters**", "**Epochs**", "**BLEU**", "**Rare words**"
        models = [self.transformer]
        for arch in TRANSLATORS[1:]:
            flags = [f"--arch={arch}", f"--set=vocabulary={self.transformer}", *self.time_flags(1)]
            models.append(self.train_translator(f"translator-{arch}", *flags))
        for arch, model in zip(TRANSLATORS, models, strict=True):
            yield f"`{arch}`", *self.size(model), *self.quality(arch, model)
        members = [f"--with={model}" for model in models[1:]]
        yield "All three, equal weights", "", "", *self.quality("ensemble", self.transformer, *members)
        ngram = self.train("lm-ngram-de", "lm", "train", self.multi30k / "train.de.gz")
        members.append(f"--with={ngram}")
        yield "All three and a 5-gram", "", "", *self.quality("fused", self.transformer, *members)
        tuned = self.work / "tuned"
        self.run_once("tuned", "tune", self.transformer, self.multi30k / "val", *members, "-o", tuned)
        yield "The same, tuned", "", "", *self.quality("tuned", tuned, *members)

    def units(self) -> Iterator[Row]:
        """Compare subwords with whole words, under each treatment of OOV words."""
        yield "**Units**", "**Parameters**", "**Epochs**", "**BLEU**", "**Rare words**"
        words = self.train_translator("words", "--set=units=words", *self.time_flags(0.3))
        subwords = self.train_translator("subwords", "--set=units=subwords", *self.time_flags(0.3))
        for title, unknown in (("Words", "mark"), ("Words, copied", "copy"), ("Words, dictionary", "dictionary")):
            yield title, *self.size(words), *self.quality(unknown, words, f"--unknown={unknown}")
        yield "Subwords", *self.size(subwords), *self.quality("subwords", subwords)

    def masks(self) -> Iterator[Row]:
        """Compare kinds of dropout in an LSTM that has too little text."""
        yield "**Dropout in an LSTM**", "**Parameters**", "**Epochs**", "**Perplexity**", "**At the last step**"
        text = self.head(self.ptb / "train.en.gz", SMALL_LINES)
        dev = self.head(self.ptb / "valid.en.gz", 200)
        for title, dropout in DROPOUT_SETTINGS.items():
            settings = {"units": "words", "width": 128, "layers": 1, "token_dropout": 0, **dropout}
            flags = ["--arch=rnn", f"--steps={SMALL_STEPS}"]
            flags += [f"--set={name}={value}" for name, value in settings.items()]
            model = self.train(f"lm-{title}", "lm", "train", text, "--dev", dev, *flags)
            log = [json.loads(line) for line in read_lines(model / "log.jsonl")]
            losses = [entry["dev_loss"] for entry in log if "dev_loss" in entry]
            perplexity = self.perplexity(model, self.ptb / "test.en.gz")
            yield title.capitalize(), *self.size(model), f"{perplexity:.1f}", f"{losses[-1] - min(losses):+.2f} nats"

    def search_errors(self) -> Iterator[Row]:
        """Count how often beam search misses the translation that exact search proves to be the best."""
        yield "**Misses of the best**", "**Proven**", "**Beam 1**", "**Beam 5**", "**Beam 10**"
        text = self.head(self.multi30k / "test2016.en.gz", SEARCHED_LINES)
        for penalty in (0, 1):
            exact, *beam_searches = (
                self.translate(f"search {penalty} {flag}", self.transformer, text, f"--length-penalty={penalty}", flag)
                for flag in ("--search=exact", "--beam=1", "--beam=5", "--beam=10")
            )
            proven = [line for line, result in enumerate(exact) if result["exact"]]
            error_rates = []
            for results in beam_searches:
                errors = sum(exact[line]["score"] > results[line]["score"] + 1e-4 for line in proven)
                error_rates.append(f"{errors / max(len(proven), 1):.1%}")
            yield f"Length penalty {penalty}", f"{len(proven)} of {len(exact)}", *error_rates

    @cached_property
    def transformer(self) -> Path:
        """The folder of the Transformer, whose vocabulary the other translators share."""
        return self.train_translator("translator-transformer", *self.time_flags(1))

    def train_translator(self, name: str, *flags: str) -> Path:
        """Train on Multi30k, a Transformer unless `flags` say otherwise, and return the model's folder."""
        corpora = [self.multi30k / "train", "--dev", self.multi30k / "val"]
        return self.train(name, "train", *corpora, "--from=en", "--to=de", "--arch=transformer", *flags)

    def train(self, name: str, *command: object) -> Path:
        """Run a training command unless it has finished before, and return the model's folder."""
        model = self.work / name
        if not (self.work / f"{name}.out").exists():
            shutil.rmtree(model, ignore_errors=True)  # a resumed run would not be the same
        self.run_once(name, *command, "--pretokenized", "-o", model)
        return model

    def time_flags(self, share: float) -> list[str]:
        """Return the flags that train on the CPU for a share of the benchmark's minutes."""
        return [f"--minutes={share * self.minutes:g}", "--device=cpu"]

    def size(self, model: Path) -> Row:
        """Return a model's number of parameters and of epochs."""
        info = json.loads(self.run_once(f"info {model.name}", "info", model, "--json"))
        return f"{info['parameters'] / 1e6:.1f}M", f"{info['training']['epoch']:.1f}"

    def perplexity(self, model: Path, text: Path, *flags: object) -> float:
        """Return a language model's perplexity on `text`."""
        name = f"perplexity {model.name} mixed" if flags else f"perplexity {model.name}"
        output = self.run_once(name, "lm", "perplexity", model, text, "--json", *flags)
        return json.loads(output.splitlines()[-1])["perplexity"]

    def translate(self, name: str, model: Path, text: Path, *flags: str) -> list[dict]:
        """Return the JSON record of each line's translation."""
        output = self.work / f"{name}.jsonl"
        self.run_once(f"translate {name}", "translate", model, text, "--json", "-o", output, *flags)
        return [json.loads(line) for line in read_lines(output)]

    def quality(self, name: str, model: Path, *flags: str) -> Row:
        """Return BLEU on the test set, and the recall of the references' rare words."""
        results = self.translate(name, model, self.multi30k / "test2016.en.gz", *flags)
        hypotheses = [result["translation"] for result in results]
        references = read_lines(self.multi30k / "test2016.de.gz")
        counts = Counter(word for line in read_lines(self.multi30k / "train.de.gz") for word in line.split())
        rare_total = 0
        rare_recalled = 0
        for hypothesis, reference in zip(hypotheses, references, strict=True):
            rare = Counter(word for word in reference.split() if counts[word] <= MAX_RARE_COUNT)
            rare_total += rare.total()
            rare_recalled += (rare & Counter(hypothesis.split())).total()
        bleu = corpus_scores(hypotheses, references, "de", pretokenized=True).bleu
        return f"{bleu:.2f}", f"{rare_recalled / rare_total:.1%}"

    def head(self, path: Path, count: int) -> Path:
        """Return a file with the first `count` lines of `path`."""
        part = self.work / f"{path.stem}.{count}"
        part.write_text("\n".join(read_lines(path)[:count]), encoding="utf-8")
        return part

    def run_once(self, name: str, *command: object) -> str:
        """Return the output of a dragoman command, which runs only if none is stored under `name`."""
        path = self.work / f"{name}.out"
        if not path.exists():
            path.write_text(measure(*DRAGOMAN, *command).output, encoding="utf-8")
        return path.read_text(encoding="utf-8")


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

    benchmark = Benchmark(arguments.ptb, arguments.multi30k, arguments.work, arguments.minutes)
    print(f"{describe_processor()}\n\n| | | | | |\n|---|--:|--:|--:|--:|")
    for part in arguments.only:
        for row in getattr(benchmark, part)():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
