"""The default against each of its parts on raw text, by band of match. It needs `pip install rapidfuzz`.

Models and translations that are already in the folder are used again.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import sacrebleu
from measuring import DRAGOMAN, describe_processor, measure
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from dragoman.core.corpus import all_pairs
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction

WORD = re.compile(r"\w+|[^\w\s]")
BANDS = {"85% and up": 0.85, "70-85": 0.7, "50-70": 0.5, "under 50": 0}
"""The least word edit similarity of a test source to its nearest training source."""
ABLATIONS = {
    "no-phrases": ["phrase_guides=0"],
    "no-matches": ["match_guides=0"],
    "no-ngrams": ["ngram_guide=false"],
    "no-reranking": ["rerank=false"],
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test"):
        parser.add_argument(name, help="a corpus")
    parser.add_argument("folder", type=Path, help="for the models and their translations")
    parser.add_argument("--to", default="de")
    parser.add_argument("--base", default="google-t5/t5-small", help="what the default is expected to choose")
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--threads", default="2")
    systems = ["phrases", "untouched", "fine-tuned", "default", "from-nothing"]
    others = ["transformer", "unguided", *ABLATIONS]
    parser.add_argument("--systems", nargs="+", default=systems, choices=[*systems, *others])
    return parser.parse_args()


def prepare_model(system, arguments):
    """Return the model of a system, after training or tuning it if it is not there yet."""
    model = arguments.folder / system
    if system in ("untouched", "unguided"):
        return arguments.base if system == "untouched" else prepare_model("default", arguments) / "forward"
    if model.exists():
        return model
    if system in ABLATIONS:
        command = ["tune", prepare_model("default", arguments), arguments.dev]
        command += [f"--set={assignment}" for assignment in ABLATIONS[system]]
    else:
        flags = {
            "phrases": ["--arch=phrase"],
            "transformer": ["--arch=transformer"],
            "fine-tuned": ["--arch=transformer", f"--init={arguments.base}"],
            "default": [],
            "from-nothing": ["--init=none"],
        }
        command = ["train", arguments.train, "--dev", arguments.dev, "--from=en", f"--to={arguments.to}"]
        command += [f"--minutes={arguments.minutes}", *flags[system]]
    cost = measure(*DRAGOMAN, *command, "--threads", arguments.threads, "-o", model)
    print(f"{cost.output}{system} took {cost.seconds:.0f} s and {cost.megabytes:,.0f} MB", flush=True)
    return model


def translate(system, sources, arguments):
    """Return a system's translations of the test set, with the seconds and the megabytes that they took."""
    record = arguments.folder / f"{system}.{Path(arguments.test).name}.json"
    if not record.exists():
        model = prepare_model(system, arguments)
        text = arguments.folder / "sources.txt"
        output = arguments.folder / "translations.txt"
        text.write_text("".join(f"{source}\n" for source in sources), "utf-8")
        languages = ["--from=en", f"--to={arguments.to}"]
        cost = measure(
            *DRAGOMAN, "translate", model, text, *languages, "--threads", arguments.threads, "-o", output, "--force"
        )
        record.write_text(json.dumps([output.read_text("utf-8").split("\n")[:-1], cost.seconds, cost.megabytes]))
    return json.loads(record.read_text())


def main():
    arguments = parse_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    training, test = (
        list(all_pairs(read_corpora([Path(corpus)], Direction("en", arguments.to))))
        for corpus in (arguments.train, arguments.test)
    )
    sources, references = map(list, zip(*test, strict=True))
    test_words, training_words = ([WORD.findall(source.lower()) for source, _ in pairs] for pairs in (test, training))
    similarities = cdist(test_words, training_words, scorer=Levenshtein.normalized_similarity, workers=-1)
    bands = np.argmax(similarities.max(axis=1)[:, None] >= np.array(list(BANDS.values()), np.float32), axis=1)
    rows_by_band = [np.flatnonzero(bands == band) for band in range(len(BANDS))]

    results = {"nearest stored": ([training[row][1] for row in similarities.argmax(axis=1)], 0, 0)}
    results |= {system: translate(system, sources, arguments) for system in arguments.systems}
    print(describe_processor())
    print(f"The bands hold {', '.join(str(len(rows)) for rows in rows_by_band)} segments.")
    print(" | ".join(["System", "BLEU", "chrF", *BANDS, "Seconds", "MB"]))
    for system, (translations, seconds, megabytes) in results.items():
        scores = [metric(translations, [references]).score for metric in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf)]
        for rows in rows_by_band:
            in_band = [translations[row] for row in rows], [[references[row] for row in rows]]
            scores.append(sacrebleu.corpus_bleu(*in_band).score if len(rows) else np.nan)
        print(" | ".join([system, *(f"{score:.2f}" for score in scores), f"{seconds:.0f}", f"{megabytes:,.0f}"]))


if __name__ == "__main__":
    main()
