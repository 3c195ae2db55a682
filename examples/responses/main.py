"""Train a recurrent network to answer what was said, and a reverse one to weed out the answers that fit anything."""

import argparse
import logging
import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.core.files import write_lines

_SETTINGS = {"whole_lines": True, "max_length_ratio": 100, "label_smoothing": 0}
_SHARES_OF_TIME = {"forward": 0.6, "reverse": 0.4}
_CANDIDATES, _SAMPLING = 16, dragoman.Sampling(temperature=0.7, top_k=20)
_REVERSE_WEIGHT = 1.0


def train(data: Path, out: Path, minutes: float) -> None:
    for (name, share), (source, target) in zip(
        _SHARES_OF_TIME.items(), [("context", "response"), ("response", "context")], strict=True
    ):
        dragoman.train(
            data / "train",
            dev=data / "dev",
            source=source,
            target=target,
            output=out / name,
            arch="rnn",
            minutes=share * minutes,
            settings=_SETTINGS,
        )


class Responder:
    """Ranks by mutual information (Li et al. 2016): an answer must be likely, and make its context likely in turn."""

    def __init__(self, out: Path) -> None:
        self.forward, self.reverse = dragoman.load(out / "forward", search=_SAMPLING), dragoman.load(out / "reverse")

    def respond(self, contexts: Sequence[str]) -> list[str]:
        lists = self.forward.nbest(contexts, _CANDIDATES)
        pairs = [(one.text, context) for context, own in zip(contexts, lists, strict=True) for one in own]
        backwards = iter(self.reverse.score(*zip(*pairs, strict=True)))
        # The forward score is for one token, or the shortest answer would win.
        return [max(own, key=lambda one: one.score + _REVERSE_WEIGHT * next(backwards)).text for own in lists]

    def perplexity(self, contexts: Sequence[str], responses: Sequence[str]) -> float:
        """For each word between spaces, and each end."""
        return math.exp(-sum(self.forward.score(contexts, responses)) / sum(len(own.split()) + 1 for own in responses))


def assess(responder: Responder, data: Path, out: Path) -> None:
    contexts, references = zip(
        *read_pairs(data / "test", responder.forward.source, responder.forward.target), strict=True
    )
    for name, own in {"true": contexts, "shuffled": random.Random(0).sample(contexts, len(contexts))}.items():
        print(f"Perplexity with the {name} context: {responder.perplexity(own, references):.1f}")
    write_lines(out / "test.response", responses := responder.respond(contexts))
    likeliest = dragoman.load(out / "forward").translate(contexts)
    for name, own in {"by beam search": likeliest, "reranked": responses, "of people": references}.items():
        print(f"Distinct responses, {name}: {len(set(own)) / len(own):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train, dev and test, each as .context and .response")
    parser.add_argument("out", type=Path, help="for the two models and test.response")
    parser.add_argument("--minutes", type=float, default=10, help="of training, for both")
    parser.add_argument("--chat", action="store_true", help="answer each line of standard input, in place of the test")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    if not (arguments.chat and (arguments.out / "reverse" / "weights.safetensors").exists()):
        train(arguments.data, arguments.out, arguments.minutes)
    responder = Responder(arguments.out)
    if arguments.chat:
        print("Say something. Ctrl-D ends.", file=sys.stderr)
        for line in filter(None, map(str.strip, sys.stdin)):
            print(*responder.respond([line]), flush=True)
    else:
        assess(responder, arguments.data, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except dragoman.DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
