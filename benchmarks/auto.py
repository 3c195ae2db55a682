"""`--arch auto` against each single engine, given the same time. A model that is already trained is only scored."""

import argparse
import json
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test"):
        parser.add_argument(name, help="a corpus")
    parser.add_argument("models", type=Path, help="the beginning of the models' names")
    parser.add_argument("--to", default="de")
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--pretokenized", action="store_true")
    arguments = parser.parse_args()

    threads = ["--threads", arguments.threads]
    training = [arguments.train, "--dev", arguments.dev, "--from", "en", "--to", arguments.to]
    training += ["--minutes", arguments.minutes, *threads]
    if arguments.pretokenized:
        training.append("--pretokenized")

    print(describe_processor())
    for arch in ("phrase", "transformer", "auto"):
        model = Path(f"{arguments.models}-{arch}")
        if not model.exists():
            cost = measure(*DRAGOMAN, "train", *training, "--arch", arch, "-o", model)
            print(f"{cost.output}{arch} took {cost.seconds:.0f} s and {cost.megabytes:,.0f} MB")
        cost = measure(*DRAGOMAN, "evaluate", model, arguments.test, "--json", *threads)
        scores = json.loads(cost.output.splitlines()[-1])
        quality = f"BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}"
        print(f"{arch}: {quality}, scored in {cost.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
