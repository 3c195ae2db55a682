"""One engine, loaded once, that translates whenever `translation_speed.py` asks. It imports only that engine."""

import json
import sys
import time
from pathlib import Path


def load_dragoman(job):
    """Return a function that translates lines of raw text with dragoman."""
    import dragoman
    from dragoman.nn.allocator import claim_process

    options = {name: job[name] for name in ("source", "target", "precision", "shortlist", "threads", "batch_size")}
    claim_process()  # as the command line does
    translator = dragoman.load(job["model"], device="cpu", **options)
    return lambda lines: translator.translate(lines, beam=job["beam"])


def load_ctranslate2(job):
    """Return a function that translates lines of tokens with CTranslate2."""
    import ctranslate2

    translator = ctranslate2.Translator(
        job["model"],
        compute_type={"fp32": "float32", "int8": "int8"}[job["precision"]],
        inter_threads=job["threads"] // job["intra_threads"],
        intra_threads=job["intra_threads"],
    )
    config = json.loads(Path(job["model"], "config.json").read_text())
    eos = [] if config["add_source_eos"] else ["</s>"]

    def translate(lines):
        sources = [line.split(" ") + eos for line in lines]
        results = translator.translate_batch(sources, beam_size=job["beam"], max_batch_size=job["batch_size"])
        return [" ".join(result.hypotheses[0]) for result in results]

    return translate


def main():
    job = json.loads(sys.argv[1])
    translate = {"dragoman": load_dragoman, "ctranslate2": load_ctranslate2}[job["engine"]](job)
    for request in sys.stdin:
        batches = json.loads(request)
        started = time.perf_counter()
        translations = [translation for batch in batches for translation in translate(batch)]
        print(json.dumps([time.perf_counter() - started, translations]), flush=True)


if __name__ == "__main__":
    main()
