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
_MODELS = [  # the name, the source, the target, and the share of the time
    ("forward", "context", "response", 0.6),
    ("reverse", "response", "context", 0.4),
]
_CANDIDATES = 16
_SAMPLING = dragoman.Sampling(temperature=0.7, top_k=20)
_REVERSE_WEIGHT = 1.0


def train(data: Path, out: Path, minutes: float) -> None:
    """Train the forward and the reverse model, within `minutes` for both."""
    for name, source, target, share in _MODELS:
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
        self.forward = dragoman.load(out / "forward", search=_SAMPLING)
        self.reverse = dragoman.load(out / "reverse")

    def respond(self, contexts: Sequence[str]) -> list[str]:
        """Sample responses to each context, and return the best after reranking."""
        nbest_lists = self.forward.nbest(contexts, _CANDIDATES)
        responses = [candidate.text for candidates in nbest_lists for candidate in candidates]
        repeated_contexts = [
            context for context, candidates in zip(contexts, nbest_lists, strict=True) for _ in candidates
        ]
        reverse_scores = iter(self.reverse.score(responses, repeated_contexts))
        best = []
        for candidates in nbest_lists:
            # The forward score is normalised for length, or the shortest answer would win.
            totals = [candidate.score + _REVERSE_WEIGHT * next(reverse_scores) for candidate in candidates]
            best.append(candidates[totals.index(max(totals))].text)
        return best

    def perplexity(self, contexts: Sequence[str], responses: Sequence[str]) -> float:
        """Return the forward model's perplexity, counting each word between spaces and each end."""
        log_probability = sum(self.forward.score(contexts, responses))
        token_count = sum(len(response.split()) + 1 for response in responses)
        return math.exp(-log_probability / token_count)


def evaluate(responder: Responder, data: Path, out: Path) -> None:
    """Answer the test set, and print how much the context matters and how varied the answers are."""
    pairs = read_pairs(data / "test", responder.forward.source, responder.forward.target)
    contexts = [context for context, _ in pairs]
    references = [response for _, response in pairs]
    shuffled = random.Random(0).sample(contexts, len(contexts))
    print(f"Perplexity with the true context: {responder.perplexity(contexts, references):.1f}")
    print(f"Perplexity with the shuffled context: {responder.perplexity(shuffled, references):.1f}")

    reranked = responder.respond(contexts)
    write_lines(out / "test.response", reranked)
    likeliest = dragoman.load(out / "forward").translate(contexts)
    for name, responses in {"by beam search": likeliest, "reranked": reranked, "of people": references}.items():
        print(f"Distinct responses, {name}: {len(set(responses)) / len(responses):.1%}")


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
        evaluate(responder, arguments.data, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except dragoman.DragomanError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
