"""dragoman and CTranslate2 by turns, on the same model, text, precision and threads."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measuring import describe_processor

from dragoman.engines.neural.ctranslate2 import export_ctranslate2
from dragoman.engines.neural.loader import open_model
from dragoman.engines.registry import resolve
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction, base_language
from dragoman.metrics.bleu import corpus_scores
from dragoman.nn.mixers.attention import CrossAttention
from dragoman.nn.packed.matmul import FORMATS
from dragoman.nn.packed.selection import kernel_speeds
from dragoman.text.token_lines import TokenLines

WORKER = Path(__file__).with_name("translation_worker.py")
COLUMNS = [
    "Precision",
    "Beam",
    "Threads",
    "Engine",
    "Tokens/s",
    "Ratio",
    "Share of limit",
    "One sentence, ms",
    "BLEU",
    "Peak MB",
]


class Engine:
    def __init__(self, stack, python, lines, lone_lines, **job):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = stack.enter_context(subprocess.Popen([python, WORKER, json.dumps(job)], **pipes))
        self.lines, self.lone_lines, self.seconds, self.lone_seconds = lines, lone_lines, [], []
        self.ask([lines[:4]])

    def ask(self, calls):
        print(json.dumps(calls), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("An engine has stopped."))

    def time_batches(self):
        seconds, self.translations = self.ask([self.lines])
        self.seconds.append(seconds)

    def time_sentences(self):
        self.lone_seconds.append(self.ask([[line] for line in self.lone_lines])[0] / len(self.lone_lines))

    def megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024 / 1e6


class Comparison:
    def __init__(self, options, scratch):
        self.options, model = options, open_model(resolve(options.model), options.source, options.target)
        self.run, self.has_shortlist = model.manifest.run, model.shortlist is not None
        (corpus,) = read_corpora([options.corpus], Direction(self.run.source, self.run.target))
        self.texts, self.references = map(list, zip(*corpus.pairs[: options.lines], strict=True))
        self.token_lines = TokenLines(model.pipeline, model.manifest.habits.longest_source)
        tokenized = list(map(self.token_lines.tokenize, self.texts))
        self.sentences = [line for lines in tokenized for line in lines]
        lone = [pair for pair in zip(self.texts, tokenized, strict=True) if len(pair[1]) == 1][: options.lone]
        self.lone_texts, self.lone_sentences = [text for text, _ in lone], [lines[0] for _, lines in lone]
        self.converted = options.converted or scratch / "exported"
        if not options.converted:
            export_ctranslate2(model, self.converted)

        network = model.network
        memory = sum(count_weights(one.key_value) for one in network.modules() if isinstance(one, CrossAttention))
        self.source_weights = count_weights(network.encoder) + memory
        self.target_weights = count_weights(network.decoder) - memory + network.output_weight.numel()

    def compare(self, precision, beam, threads):
        options = self.options
        job = {"precision": precision, "beam": beam, "threads": threads, "batch_size": options.batch_size}
        our_job = {"model": options.model, "source": self.run.source, "target": self.run.target, **job}
        with ExitStack() as stack:

            def ours(shortlist):
                texts = (self.texts, self.lone_texts)
                return Engine(stack, sys.executable, *texts, engine="dragoman", shortlist=shortlist, **our_job)

            def theirs(threads_a_batch):
                own = {"engine": "ctranslate2", "model": str(self.converted), "threads_a_batch": threads_a_batch}
                return Engine(stack, options.peer, self.sentences, self.lone_sentences, **own, **job)

            # The peer is at its best with a batch to a thread, and for one sentence perhaps with all on it.
            peer, *other_peers = map(theirs, sorted({1, threads}))
            engines = {"CTranslate2": peer, "dragoman": ours(False)}
            if self.has_shortlist and precision == "int8":
                engines["dragoman, shortlist"] = ours(True)
            for _ in range(options.rounds):
                for engine in engines.values():
                    engine.time_batches()
                for engine in [*engines.values(), *other_peers]:
                    engine.time_sentences()
            peer.lone_seconds = min((one.lone_seconds for one in [peer, *other_peers]), key=statistics.median)
            yield from (
                [precision, beam, threads, name, *self.figures(one, peer, job)] for name, one in engines.items()
            )

    def figures(self, engine, peer, job):
        """Work is counted from the peer's output, as that of a full beam over the whole vocabulary."""
        source_tokens, tokens = (
            sum(len(line.split()) + 1 for line in side) for side in (peer.lines, peer.translations)
        )
        rows = job["beam"] * tokens - (job["beam"] - 1) * len(peer.lines)
        operations = 2 * (source_tokens * self.source_weights + rows * self.target_weights)
        limit = job["threads"] * max(kernel_speeds(FORMATS[job["precision"]]).values())
        seconds, translations = statistics.median(engine.seconds), engine.translations
        if engine is peer:
            lines = iter(translations)
            translations = [self.token_lines.detokenize(text, lines) for text in self.texts]
        language = base_language(self.run.target)
        scores = corpus_scores(translations, self.references, language, pretokenized=self.run.pretokenized)
        ratios = [theirs / ours for theirs, ours in zip(peer.seconds, engine.seconds, strict=True)]
        return (
            f"{tokens / seconds:,.0f}",
            "" if engine is peer else f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
            f"{operations / seconds / limit:.0%}",
            f"{1000 * statistics.median(engine.lone_seconds):.1f}",
            f"{scores.bleu:.2f}",
            f"{engine.megabytes():,.0f}",
        )


def count_weights(module):
    return sum(weight.numel() for weight in module.parameters())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--from", dest="source")
    parser.add_argument("--to", dest="target")
    parser.add_argument("--peer", required=True, help="a Python that has ctranslate2")
    parser.add_argument("--converted", type=Path, help="the model as CTranslate2 converted it; else it is exported")
    parser.add_argument("--cases", nargs="+", default=["fp32:4", "int8:4", "int8:1"], metavar="PRECISION:BEAM")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--lone", type=int, default=10, help="lines to translate one at a time")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(describe_processor(), f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|", sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        for precision, beam in (case.split(":") for case in options.cases):
            for threads in options.threads:
                for row in comparison.compare(precision, int(beam), threads):
                    print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
