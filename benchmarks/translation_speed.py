"""dragoman and CTranslate2 by turns, on the same model, text, precision and threads."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import PIPE

from measuring import describe_processor

from dragoman.engines.neural.ctranslate2 import export_ctranslate2
from dragoman.engines.neural.loader import open_model
from dragoman.engines.neural.model import build_model
from dragoman.engines.registry import resolve
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction, base_language
from dragoman.metrics.bleu import corpus_scores
from dragoman.nn.mixers.attention import CrossAttention
from dragoman.nn.packed.libraries import kernel_speeds
from dragoman.nn.packed.quantization import PACKED_PRECISIONS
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


class Worker:
    """A process that has loaded one toolkit's model, and the times that it has taken so far."""

    def __init__(self, stack, python, lines, lone_lines, **job):
        process = subprocess.Popen([python, WORKER, json.dumps(job)], stdin=PIPE, stdout=PIPE, text=True)
        self.process = stack.enter_context(process)
        self.lines = lines
        self.lone_lines = lone_lines
        self.translations = []
        self.batch_seconds = []
        self.latencies = []
        self.translate([lines[:4]])  # warms up

    def translate(self, batches):
        """Have each batch translated in one call, and return the seconds for all and the translations."""
        print(json.dumps(batches), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit("An engine has stopped.")
        return json.loads(answer)

    def time_batches(self):
        """Time all the lines together."""
        seconds, self.translations = self.translate([self.lines])
        self.batch_seconds.append(seconds)

    def time_sentences(self):
        """Time the lone lines one at a time."""
        seconds, _ = self.translate([[line] for line in self.lone_lines])
        self.latencies.append(seconds / len(self.lone_lines))

    def peak_megabytes(self):
        """Return the most resident memory that the process has had."""
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return int(kibibytes) * 1024 / 1e6


class Comparison:
    """A model and a test set, in the form that each toolkit takes: raw text for dragoman, tokens for the peer."""

    def __init__(self, options, scratch):
        model = build_model(open_model(resolve(options.model), options.source, options.target))
        self.options = options
        self.run = model.manifest.run
        self.has_shortlist = model.shortlist is not None
        self.converted = options.converted or scratch / "exported"
        if not options.converted:
            export_ctranslate2(model, self.converted)

        (corpus,) = read_corpora([options.corpus], Direction(self.run.source, self.run.target))
        pairs = corpus.pairs[: options.lines]
        self.texts = [source for source, _ in pairs]
        self.references = [target for _, target in pairs]
        self.token_lines = TokenLines(model.pipeline, model.manifest.habits.longest_source)
        tokenized = [self.token_lines.tokenize(text) for text in self.texts]
        self.sentences = [sentence for sentences in tokenized for sentence in sentences]
        lone_rows = [row for row, sentences in enumerate(tokenized) if len(sentences) == 1][: options.lone]
        self.lone_texts = [self.texts[row] for row in lone_rows]
        self.lone_sentences = [tokenized[row][0] for row in lone_rows]

        # Cross-attention's keys and values are computed once for each source token, though the decoder holds them.
        network = model.network
        cross_attentions = [module for module in network.modules() if isinstance(module, CrossAttention)]
        key_value_weights = sum(count_weights(attention.key_value) for attention in cross_attentions)
        self.source_weights = count_weights(network.encoder) + key_value_weights
        self.target_weights = count_weights(network.decoder) - key_value_weights + network.output_weight.numel()

    def compare(self, precision, beam, threads):
        """Time the toolkits by turns, and yield a row of the table for each."""
        options = self.options
        job = {"precision": precision, "beam": beam, "threads": threads, "batch_size": options.batch_size}
        our_job = {"engine": "dragoman", "model": options.model, "source": self.run.source, "target": self.run.target}
        peer_job = {"engine": "ctranslate2", "model": str(self.converted)}
        with ExitStack() as stack:
            start_dragoman = partial(Worker, stack, sys.executable, self.texts, self.lone_texts, **our_job, **job)
            start_peer = partial(Worker, stack, options.peer, self.sentences, self.lone_sentences, **peer_job, **job)

            # The peer is at its best with a batch to a thread, and for one sentence perhaps with all on it.
            peer, *other_peers = (start_peer(intra_threads=count) for count in sorted({1, threads}))
            workers = {"CTranslate2": peer, "dragoman": start_dragoman(shortlist=False)}
            if self.has_shortlist and precision == "int8":
                workers["dragoman, shortlist"] = start_dragoman(shortlist=True)
            for _ in range(options.rounds):
                for worker in workers.values():
                    worker.time_batches()
                for worker in [*workers.values(), *other_peers]:
                    worker.time_sentences()
            peer.latencies = min((worker.latencies for worker in [peer, *other_peers]), key=statistics.median)
            for name, worker in workers.items():
                yield [precision, beam, threads, name, *self.figures(worker, peer, job)]

    def figures(self, worker, peer, job):
        """Return a worker's cells of the table.

        Its work is counted from the peer's output, as that of a full beam over the whole vocabulary.
        """
        source_tokens = sum(len(line.split()) + 1 for line in peer.lines)
        target_tokens = sum(len(line.split()) + 1 for line in peer.translations)
        decoder_rows = job["beam"] * target_tokens - (job["beam"] - 1) * len(peer.lines)
        operations = 2 * (source_tokens * self.source_weights + decoder_rows * self.target_weights)
        peak_speed = job["threads"] * max(kernel_speeds(PACKED_PRECISIONS[job["precision"]]).values())
        seconds = statistics.median(worker.batch_seconds)

        if worker is peer:
            sentences = iter(worker.translations)
            hypotheses = [self.token_lines.detokenize(text, sentences) for text in self.texts]
            speedup = ""
        else:
            hypotheses = worker.translations
            rounds = zip(peer.batch_seconds, worker.batch_seconds, strict=True)
            ratios = [peer_seconds / worker_seconds for peer_seconds, worker_seconds in rounds]
            speedup = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        language = base_language(self.run.target)
        scores = corpus_scores(hypotheses, self.references, language, pretokenized=self.run.pretokenized)
        return (
            f"{target_tokens / seconds:,.0f}",
            speedup,
            f"{operations / seconds / peak_speed:.0%}",
            f"{1000 * statistics.median(worker.latencies):.1f}",
            f"{scores.bleu:.2f}",
            f"{worker.peak_megabytes():,.0f}",
        )


def count_weights(module):
    """Return the number of a module's parameters."""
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
