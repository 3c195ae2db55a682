"""Every way to join networks and phrases, on one corpus: test BLEU, and decoding speed beside the plain decoder's.

The features are trained once. A seed changes the tuning of the baseline and of all that is added to it, or the samples
of minimum risk. Results are kept in the work folder, so the command can be stopped and repeated.
"""

import argparse
import json
import logging
import math
import time
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import mean, stdev

import torch
from measuring import describe_processor

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.core.budget import Budget
from dragoman.data.dataset import Dataset
from dragoman.engines.hybrid.features.expected_bleu import Decoded
from dragoman.engines.hybrid.features.files import read_corpus, write_corpus
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.settings import TRANSLATORS, HybridSettings
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.translator import HybridTranslator
from dragoman.engines.hybrid.tuning import tune_reranking, tune_search
from dragoman.engines.phrase.model import TuningState
from dragoman.engines.phrase.training import default_phrase_weights, fit_phrases
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.engines.phrase.tuning import tune_model
from dragoman.metrics.bleu import corpus_scores
from dragoman.nn.allocator import claim_process, tune_allocator
from dragoman.plots.orders import draw_weights_by_order
from dragoman.runtime.machine import measure_machine
from dragoman.store.manifest import Run

BARE = {"phrase_probabilities": False}
# The title, the number of seeds, and the settings; or for a network alone, the samples of minimum risk.
ROWS = [
    ("Phrases", 3, {}),
    ("RNN, n-best", 3, {"rnn": "nbest"}),
    ("RNN, lattice", 3, {"rnn": "lattice"}),
    ("RNN, decoder", 3, {"rnn": "decoder"}),
    ("RNN split by order, decoder", 1, {"rnn": "decoder", "split_by_order": True}),
    ("Joint, sentence, decoder", 1, {"joint_sentence": "decoder"}),
    ("Joint, window, decoder", 1, {"joint_window": "decoder"}),
    ("No phrase probabilities", 1, BARE),
    ("No phrase probabilities, RNN", 1, BARE | {"rnn": "decoder"}),
    ("No phrase probabilities, joint, window", 1, BARE | {"joint_window": "decoder"}),
    ("No phrase probabilities, joint, sentence", 1, BARE | {"joint_sentence": "decoder"}),
    ("Unit trigrams, n-best", 3, {"unit_ngram": "nbest"}),
    ("Unit RNN, n-best", 3, {"unit_rnn": "nbest"}),
    ("Unit bags, n-best", 3, {"unit_bag": "nbest"}),
    ("All three RNNs, n-best", 3, dict.fromkeys(("rnn", "unit_rnn", "unit_bag"), "nbest")),
    ("RNN and expected-BLEU RNN, n-best", 3, {"rnn": "nbest", "bleu_rnn": "nbest"}),
    ("Sparse reordering, expected BLEU", 3, {"sparse_reordering": "decoder"}),
    ("Sparse reordering, likelihood", 3, {"sparse_reordering": "decoder", "reordering_objective": "likelihood"}),
    ("Transformer", 1, 0),
    ("Transformer, minimum risk", 3, 8),
    ("Forward Transformer, n-best", 1, {"forward": "nbest"}),
    ("Reverse Transformer, n-best", 1, {"reverse": "nbest"}),
    ("Pooled with the forward Transformer", 1, {"forward": "nbest", "pooled": 8, "rescored": 20}),
    ("Class 6-grams, decoder", 1, {"class_ngram": "decoder"}),
]
SENTENCES_FOR_SPEED = 300


class Bench:
    def __init__(self, arguments):
        self.arguments, self.work, self.threads = arguments, arguments.work, arguments.threads
        training, self.development, self.test = (
            read_pairs(arguments.corpus / name, "en", "de") for name in ("train", "val", "test2016")
        )
        self.data = Dataset(training[: arguments.pairs], self.development)
        (self.work / "phrases").mkdir(parents=True, exist_ok=True)
        run = Run(source="en", target="de", pretokenized=True, seed=1, corpus=self.data.digest())
        self.phrases = fit_phrases(
            self.work / "phrases", run, self.data, Budget(), self.threads, partial(write_corpus, self.work)
        )
        machine = measure_machine(torch.device("cpu"), self.threads, None)
        self.material = TrainingContext(
            self.phrases, *read_corpus(self.work), self.development, HybridSettings(), machine, 1
        )
        self.baseline = cache(self.baseline)

    def measure(self, settings, seed):
        translator = (
            self.network(settings, seed) if isinstance(settings, int) else self.hybrid(HybridSettings(**settings), seed)
        )
        sources, references = zip(*self.test, strict=True)
        _, plain_speed = timed(PhraseTranslator(self.phrases, threads=self.threads), sources[:SENTENCES_FOR_SPEED])
        translations, speed = timed(translator, sources)
        return {
            "bleu": corpus_scores(translations, references, "de", pretokenized=True).bleu,
            "ratio": speed / plain_speed,
        }

    def baseline(self, seed):
        if seed == 1:
            return self.phrases
        (folder := self.work / f"tuning-{seed}").mkdir(exist_ok=True)
        stored = folder / "weights.json"
        untuned = TuningState(weights=default_phrase_weights(self.phrases.manifest.settings))
        state = TuningState.model_validate_json(stored.read_bytes()) if stored.exists() else untuned
        model = replace(self.phrases, state=state)
        return (
            model
            if stored.exists()
            else tune_model(model, self.development, folder, Budget(), seed=seed, threads=self.threads)
        )

    def hybrid(self, settings, seed):
        features = {name: self.feature(name, settings.reordering_objective) for name in settings.needed}
        hybrid, limits = (
            Hybrid(self.baseline(seed), settings, features, {}),
            {"threads": self.threads, "deadline": math.inf},
        )
        for name in settings.passes:
            if name == "nbest":
                hybrid, _ = tune_reranking(hybrid, self.development, tunes=True, **limits)
            else:
                hybrid = tune_search(hybrid, name, self.development, rounds=settings.tuning_rounds, seed=seed, **limits)
        if settings.split_by_order:
            draw_weights_by_order(*hybrid.weights_by_order(), self.work / "orders.png")
        return HybridTranslator(hybrid, threads=self.threads)

    def feature(self, name, objective):
        folder = self.work / ("" if objective == "bleu" else objective) / name
        if not (done := folder.with_suffix(".done")).exists():
            folder.mkdir(parents=True, exist_ok=True)
            material = replace(self.material, settings=HybridSettings(reordering_objective=objective))
            if name in TRANSLATORS:
                self.train(folder, self.arguments.minutes[name == "reverse"], reverse=name == "reverse")
            elif name in ("bleu_rnn", "sparse_reordering"):
                (learn_bleu_rnn if name == "bleu_rnn" else learn_reordering)(folder, material, self.decoded, Budget())
            else:
                count_ngrams(folder, material) if name in COUNTED else learn_network(folder, material, Budget())
            done.touch()
        return read_features(folder.parent, [name], self.phrases, "auto")[name]

    @cached_property
    def decoded(self):
        return Decoded.of(self.material, math.inf)

    def network(self, samples, seed):
        self.feature("forward", "bleu")
        folder = self.work / (f"risk-{seed}" if samples else "forward")
        if samples:
            options = {"init": self.work / "forward", "settings": {"risk_samples": samples}, "seed": seed}
            self.train(folder, self.arguments.minutes[2], **options)
        return dragoman.load(folder, threads=self.threads)

    def train(self, folder, minutes, reverse=False, **options):
        (text := self.work / "train.tsv").write_text(
            "".join(f"{en}\t{de}\n" for en, de in [("en", "de"), *self.data.training])
        )
        languages = dict(zip(("source", "target"), ("de", "en") if reverse else ("en", "de"), strict=True))
        options |= {"arch": "transformer", "pretokenized": True, "threads": self.threads, **languages}
        dragoman.train(text, dev=self.arguments.corpus / "val", output=folder, minutes=minutes, **options)


def timed(translator, sources):
    """The translations, and source words a second of processor time."""
    translator.warm_up()
    started = time.process_time()
    translations = translator.translate(sources)
    return translations, sum(len(source.split()) for source in sources) / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of tokenised Multi30k")
    parser.add_argument("work", type=Path, help="for the models and the results")
    parser.add_argument("--pairs", type=int, nargs="+", default=[3000, 29000], help="a pair of columns for each size")
    parser.add_argument("--minutes", type=float, nargs=3, default=[10, 2, 1.5], help="forward, reverse, minimum risk")
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(ROWS)), help="measure only these, from 0")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    claim_process()
    tune_allocator()
    torch.set_num_threads(arguments.threads)

    table = {row: [ROWS[row][0], str(ROWS[row][1])] for row in arguments.rows}
    for pairs in arguments.pairs:
        bench = Bench(argparse.Namespace(**vars(arguments) | {"pairs": pairs, "work": arguments.work / str(pairs)}))
        for row, cells in table.items():
            title, seeds, settings = ROWS[row]
            paths = {seed: bench.work / f"{title} {seed}.json" for seed in range(1, seeds + 1)}
            for seed, path in paths.items():
                if not path.exists():
                    path.write_text(json.dumps(bench.measure(settings, seed)))
                    logging.info(f"{title}, seed {seed}: {path.read_text()}")
            scores, ratios = (
                [json.loads(path.read_text())[name] for path in paths.values()] for name in ("bleu", "ratio")
            )
            cells += [f"{mean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if seeds > 1 else ""), f"{mean(ratios):.2f}"]
    header = ["System", "Seeds", *(name for pairs in arguments.pairs for name in (f"BLEU, {pairs:,} pairs", "Speed"))]
    print(
        describe_processor(),
        *(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *table.values())),
        sep="\n",
    )


if __name__ == "__main__":
    main()
