"""Trained models by turns with a plain pretrained one and with CTranslate2, and what drafts gain for one sentence."""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from measuring import describe_processor
from translation_speed import Comparison, Worker

import dragoman
from dragoman.core.translator import Query
from dragoman.metrics.bleu import corpus_scores

CLOSE_MATCH = 70


def compare_files(options, comparison):
    """Print each system's time for the whole test set."""
    job = {"beam": None, "threads": options.threads, "batch_size": None, "precision": "auto", "shortlist": None}
    languages = {"source": options.source, "target": options.target}
    peer_job = job | {"precision": "int8", "beam": 4, "batch_size": 32, "intra_threads": 1}
    with ExitStack() as stack:
        peer = Worker(
            stack,
            options.peer,
            comparison.sentences,
            [],
            engine="ctranslate2",
            model=str(options.converted),
            **peer_job,
        )
        workers = {
            model: Worker(
                stack, sys.executable, comparison.texts, [], engine="dragoman", model=model, **languages, **job
            )
            for model in [options.model, *options.trained]
        }
        for _ in range(options.rounds):
            for worker in [peer, *workers.values()]:
                worker.time_batches()
        print("| Model | Seconds | Ratio to CTranslate2 | BLEU | Peak MB |\n|---|--:|--:|--:|--:|")
        print(f"| CTranslate2 | {statistics.median(peer.batch_seconds):.1f} | | | {peer.peak_megabytes():,.0f} |")
        for model, worker in workers.items():
            ratio = statistics.median(map(float.__truediv__, peer.batch_seconds, worker.batch_seconds))
            scores = corpus_scores(worker.translations, comparison.references, options.target, pretokenized=False)
            figures = f"{statistics.median(worker.batch_seconds):.1f} | {ratio:.2f} | {scores.bleu:.2f}"
            print(f"| {model} | {figures} | {worker.peak_megabytes():,.0f} |", flush=True)


def compare_drafts(options, texts):
    """Print the first trained model's time for a lone sentence that has a close match, with drafts and without."""
    translator = dragoman.load(options.trained[0], threads=options.threads)
    state = translator.inner.state
    sentences = [text for text in texts if len(translator.inner.pipeline.segment(text, 1000)) == 1]
    recall = translator.open_memory()
    close = [
        text
        for text in sentences
        if translator.inner.suggester.similarity_to_memory(text) >= CLOSE_MATCH and not recall(Query(text))
    ]
    seconds = {True: 0, False: 0}
    translations = {}
    for drafts in [True, False] * options.rounds:
        state.settings = state.settings.model_copy(update={"drafts": drafts})
        started = time.perf_counter()
        translations[drafts] = [translator.translate([text]) for text in close]
        seconds[drafts] += time.perf_counter() - started
    assert translations[True] == translations[False]
    with_drafts, without = (1000 * total / len(close) / options.rounds for total in seconds.values())
    print(f"Each of {len(close)} sentences takes {with_drafts:.1f} ms with drafts, and {without:.1f} ms without.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the plain pretrained model")
    parser.add_argument("corpus")
    parser.add_argument("trained", nargs="+", help="models of the corpus's domain, of which the first is guided")
    parser.add_argument("--from", dest="source", default="en")
    parser.add_argument("--to", dest="target", default="de")
    parser.add_argument("--peer", required=True, help="a Python that has ctranslate2")
    parser.add_argument("--converted", type=Path, required=True, help="the plain model as CTranslate2 converted it")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.set_defaults(lines=None, lone=0)
    options = parser.parse_args()
    print(describe_processor())
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
    compare_files(options, comparison)
    compare_drafts(options, comparison.texts)


if __name__ == "__main__":
    main()
