"""Every way to join networks and phrases, on one corpus: test BLEU, and decoding speed beside the plain decoder's.

The features are trained once. A seed changes the tuning of the baseline and of all that is added to it, or the samples
of minimum risk. Results are kept in the work folder, so the command can be stopped and repeated.
"""

import argparse
import json
import logging
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean, stdev

import torch
from measuring import describe_processor

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.core.budget import Budget
from dragoman.data.dataset import Dataset
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.engines.hybrid.features.aligned_corpus import write_corpus
from dragoman.engines.hybrid.features.expected_bleu import decode_corpus
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.folder import PHRASES
from dragoman.engines.hybrid.settings import FORWARD, REVERSE, TRANSLATORS, HybridSettings
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.hybrid.translator import HybridTranslator
from dragoman.engines.hybrid.tuning import tune_reranking, tune_search
from dragoman.engines.phrase.model import TuningState
from dragoman.engines.phrase.training import default_phrase_weights, train_phrase_model
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.engines.phrase.tuning import tune_model
from dragoman.engines.registry import KINDS
from dragoman.metrics.bleu import corpus_scores
from dragoman.nn.allocator import claim_process, configure_allocator
from dragoman.plots.orders import draw_weights_by_order
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.machine import measure_machine
from dragoman.store.manifest import TEXT_VERSION, Run

NO_PHRASE_SCORES = {"phrase_probabilities": False}
# The title, the number of seeds, and the settings; or for a network alone, the samples of minimum risk.
ROWS = [
    ("Phrases", 3, {}),
    ("RNN, n-best", 3, {"rnn": "nbest"}),
    ("RNN, lattice", 3, {"rnn": "lattice"}),
    ("RNN, decoder", 3, {"rnn": "decoder"}),
    ("RNN split by order, decoder", 1, {"rnn": "decoder", "split_by_order": True}),
    ("Joint, sentence, decoder", 1, {"joint_sentence": "decoder"}),
    ("Joint, linear map, decoder", 1, {"joint_mapped": "decoder"}),
    ("Joint, window, decoder", 1, {"joint_window": "decoder"}),
    ("No phrase probabilities", 1, NO_PHRASE_SCORES),
    ("No phrase probabilities, RNN", 1, NO_PHRASE_SCORES | {"rnn": "decoder"}),
    ("No phrase probabilities, joint, window", 1, NO_PHRASE_SCORES | {"joint_window": "decoder"}),
    ("No phrase probabilities, joint, sentence", 1, NO_PHRASE_SCORES | {"joint_sentence": "decoder"}),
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
    """The systems for one size of corpus, which share a phrase-based model and the trained features."""

    def __init__(self, arguments, pairs):
        self.corpus = arguments.corpus
        self.work = arguments.work / str(pairs)
        self.threads = arguments.threads
        self.minutes = dict(zip((FORWARD, REVERSE, "risk"), arguments.minutes, strict=True))
        self.common_settings = {"feature_beam": arguments.feature_beam, "feature_epochs": arguments.feature_epochs}
        self.languages = source, target = arguments.languages
        self.pretokenized = not arguments.raw
        self.development, test = (self.corpus / name for name in arguments.sets)
        training = read_pairs(self.corpus / "train", source, target)
        self.data = Dataset(training[:pairs], read_pairs(self.development, source, target))
        self.test = read_pairs(test, source, target)

        (self.work / PHRASES).mkdir(parents=True, exist_ok=True)
        run = Run(source=source, target=target, pretokenized=self.pretokenized, seed=1, text_version=TEXT_VERSION)
        keep_corpus = partial(write_corpus, self.work)
        self.phrases = train_phrase_model(self.work / PHRASES, run, self.data, Budget(), self.threads, keep_corpus)
        hardware = Hardware(self.threads, "cpu")
        job = TrainingJob(self.work, TrainingPlan(KINDS["hybrid"], "hybrid"), run, self.data, Budget(), hardware)
        self.context = TrainingContext(job, HybridSettings(), measure_machine(hardware))
        self.baseline = cache(self.baseline)

    def measure(self, settings, seed):
        """Return the test BLEU of one row's system, and the ratio of its speed to the plain decoder's."""
        if isinstance(settings, int):
            translator = self.network(settings, seed)
        else:
            translator = self.hybrid(HybridSettings(**settings, **self.common_settings), seed)
        sources, references = zip(*self.test, strict=True)
        _, plain_speed = timed(PhraseTranslator(self.phrases, threads=self.threads), sources[:SENTENCES_FOR_SPEED])
        translations, speed = timed(translator, sources)
        return {
            "bleu": corpus_scores(translations, references, self.languages[1], pretokenized=self.pretokenized).bleu,
            "ratio": speed / plain_speed,
        }

    def baseline(self, seed):
        """Return the phrase-based model as MERT tunes it with this seed."""
        if seed == 1:
            return self.phrases
        folder = self.work / f"tuning-{seed}"
        folder.mkdir(exist_ok=True)
        stored = folder / "weights.json"
        if stored.exists():
            return replace(self.phrases, state=TuningState.model_validate_json(stored.read_bytes()))
        untuned = replace(
            self.phrases, state=TuningState(weights=default_phrase_weights(self.phrases.manifest.settings))
        )
        return tune_model(untuned, self.data.development, folder, Budget(), seed=seed, threads=self.threads)

    def hybrid(self, settings, seed):
        """Return the translator of the baseline with the features of `settings`, once each pass is tuned."""
        features = {name: self.feature(name, settings) for name in settings.required_features}
        hybrid = Hybrid(self.baseline(seed), settings, features, {})
        pairs = self.data.development
        for name in settings.passes:
            if name == "nbest":
                hybrid, _ = tune_reranking(hybrid, pairs, tunes=True, threads=self.threads, budget=Budget())
            else:
                rounds = settings.tuning_rounds
                hybrid = tune_search(
                    hybrid, name, pairs, rounds=rounds, seed=seed, threads=self.threads, budget=Budget()
                )
        if settings.split_by_order:
            draw_weights_by_order(*hybrid.weights_by_order(), self.work / "orders.png")
        return HybridTranslator(hybrid, threads=self.threads)

    def feature(self, name, settings=None):
        """Load a feature, after training it if no earlier row has."""
        spec = FEATURES[name]
        by_likelihood = settings and settings.reordering_objective == "likelihood"
        folder = self.work / ("likelihood" if by_likelihood else "") / name
        done = folder.with_suffix(".done")
        if not done.exists():
            folder.mkdir(parents=True, exist_ok=True)
            if name in TRANSLATORS:
                self.train_transformer(folder, self.minutes[name], reverse=name == REVERSE)
            else:
                if spec.trains_for_bleu and self.context.decoded is None:
                    decode_corpus(self.context, Budget())
                spec.train(folder, replace(self.context, settings=settings), Budget())
            done.touch()
        return spec.load(folder, self.phrases, "auto")

    def network(self, risk_samples, seed):
        """Return the forward Transformer, fine-tuned by minimum risk training if there are `risk_samples`."""
        self.feature(FORWARD)
        folder = self.work / FORWARD
        if risk_samples:
            folder = self.work / f"risk-{seed}"
            settings = {"risk_samples": risk_samples}
            self.train_transformer(folder, self.minutes["risk"], init=self.work / FORWARD, settings=settings, seed=seed)
        return dragoman.load(folder, threads=self.threads)

    def train_transformer(self, folder, minutes, reverse=False, **options):
        text = self.work / "train.tsv"
        text.write_text("".join("\t".join(pair) + "\n" for pair in [self.languages, *self.data.training]))
        source, target = reversed(self.languages) if reverse else self.languages
        dragoman.train(
            text,
            source=source,
            target=target,
            dev=self.development,
            output=folder,
            arch="transformer",
            pretokenized=self.pretokenized,
            minutes=minutes,
            threads=self.threads,
            **options,
        )


def timed(translator, sources):
    """Return the translations, and the source words a second of processor time."""
    translator.warm_up()
    started = time.process_time()
    translations = translator.translate(sources)
    return translations, sum(len(source.split()) for source in sources) / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of corpora, such as tokenised Multi30k")
    parser.add_argument("--languages", nargs=2, default=["en", "de"])
    parser.add_argument("--sets", nargs=2, default=["val", "test2016"], help="the development set and the test set")
    parser.add_argument("--raw", action="store_true", help="the text is not tokenised")
    parser.add_argument("--feature-beam", type=int, default=20, help="for a feature in the decoder")
    parser.add_argument("--feature-epochs", type=float, help="for a recurrent feature")
    parser.add_argument("work", type=Path, help="for the models and the results")
    parser.add_argument("--pairs", type=int, nargs="+", default=[3000, 29000], help="a pair of columns for each size")
    parser.add_argument("--minutes", type=float, nargs=3, default=[10, 2, 1.5], help="forward, reverse, minimum risk")
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(ROWS)), help="measure only these, from 0")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    claim_process()
    configure_allocator()
    torch.set_num_threads(arguments.threads)

    table = {row: [ROWS[row][0], str(ROWS[row][1])] for row in arguments.rows}
    for pairs in arguments.pairs:
        bench = Bench(arguments, pairs)
        for row, cells in table.items():
            title, seeds, settings = ROWS[row]
            paths = {seed: bench.work / f"{title} {seed}.json" for seed in range(1, seeds + 1)}
            for seed, path in paths.items():
                if not path.exists():
                    path.write_text(json.dumps(bench.measure(settings, seed)))
                    logging.info(f"{title}, seed {seed}: {path.read_text()}")
            results = [json.loads(path.read_text()) for path in paths.values()]
            scores = [result["bleu"] for result in results]
            spread = f" ± {stdev(scores):.2f}" if seeds > 1 else ""
            cells += [f"{mean(scores):.2f}{spread}", f"{mean(result['ratio'] for result in results):.2f}"]
    header = ["System", "Seeds"]
    for pairs in arguments.pairs:
        header += [f"BLEU, {pairs:,} pairs", "Speed"]
    print(describe_processor())
    for cells in (header, ["---"] * len(header), *table.values()):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
