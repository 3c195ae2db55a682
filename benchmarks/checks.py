"""The share of planted faults that `check` finds in real translations, and the share of those that it complains of.

Each kind of fault goes into a tenth of the segments at a time, so that the rest of the file still shows what is usual.
"""

import argparse
import random
import re
from collections import Counter
from pathlib import Path

from dragoman.checks.files import FileChecker
from dragoman.formats.bilingual import read_bilingual
from dragoman.text.glossary import Glossary

PLACEHOLDER = re.compile(r"%(?:\d\$)?l?[sdiu]\b|%[A-Z]{3,}|\{\w+\}")
TAG = re.compile(r"</?[a-z]+>")
NUMBER = re.compile(r"(?<![\w%$<.,])\d+(?![\w$])")
WORD = re.compile(r"[^\W\d_]{4,}")
ROUNDS = 10
TERMS = 100


def edit_one(pattern, change):
    """Return a function that changes one match of `pattern` in a target, if the source has that too."""

    def plant(source, target, rng):
        matches = [match for match in pattern.finditer(target) if match[0] in pattern.findall(source)]
        match = matches and rng.choice(matches)
        return match and target[: match.start()] + change(match[0], rng) + target[match.end() :]

    return plant


def alter(code, _):
    return re.sub(r"[A-Za-z](?=[>}]?$)", lambda letter: "x" if letter[0].islower() else "X", code)


def change_number(number, rng):
    place = rng.randrange(len(number))
    return number[:place] + rng.choice([digit for digit in "123456789" if digit != number[place]]) + number[place + 1 :]


def keep_half(which):
    def plant(_, target, rng):
        words = target.split(" ")
        return len(words) > 1 and " ".join(
            words[: len(words) // 2] if which == "first" else words[(len(words) + 1) // 2 :]
        )

    return plant


def find_terms(segments):
    """Return the commonest pairs of words that nearly always occur together, as a termbase would have them."""
    sides = [(set(WORD.findall(segment.source.lower())), set(WORD.findall(segment.target))) for segment in segments]
    sources, targets = (Counter(word for pair in sides for word in pair[side]) for side in (0, 1))
    together = Counter((source, target) for pair in sides for source in pair[0] for target in pair[1])
    sure = [
        pair
        for pair, count in together.most_common()
        if count >= max(4, 0.95 * sources[pair[0]], 0.7 * targets[pair[1]])
    ]
    return dict([(source, target) for source, target in sure if source != target.lower()][:TERMS])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="bilingual files, or prefixes")
    parser.add_argument("--to", default="de")
    arguments = parser.parse_args()
    found, planted, complaints = Counter(), Counter(), Counter()
    total = 0
    for path in arguments.files:
        ((_, direction, segments),) = read_bilingual(path, "en", arguments.to, None)
        terms = find_terms(segments)
        glossary = Glossary(terms.items())
        words = [word for segment in segments for word in WORD.findall(segment.target)]

        def replace_term(source, target, rng, glossary=glossary, words=words):
            present = [term.target for term in glossary.find(source) if term.target in WORD.findall(target)]
            return present and target.replace(rng.choice(present), rng.choice(words))

        faults = {
            f"{kind} {how}": edit_one(pattern, change)
            for kind, pattern in (("placeholder", PLACEHOLDER), ("tag", TAG))
            for how, change in (
                ("lost", lambda *_: ""),
                ("doubled", lambda code, _: f"{code} {code}"),
                ("altered", alter),
            )
        }
        faults |= {"number changed": edit_one(NUMBER, change_number), "term replaced": replace_term}
        faults |= {"source copied": lambda source, *_: source}
        faults |= {"second half missing": keep_half("first"), "first half missing": keep_half("second")}
        checker = FileChecker(segments, direction, glossary)
        own_faults = list(map(checker.check, segments))
        complaints.update(
            kind for listed in own_faults if listed for kind in {"any", *(fault.kind for fault in listed)}
        )
        total += len(segments)
        rng = random.Random(0)
        for name, plant in faults.items():
            for first in range(ROUNDS):
                spoilt = {}
                for row in range(first, len(segments), ROUNDS):
                    segment = segments[row]
                    target = plant(segment.source, segment.target, rng)
                    if target and target != segment.target and not own_faults[row]:
                        spoilt[row] = segment._replace(target=target)
                if spoilt:
                    checker = FileChecker(
                        [spoilt.get(row, segment) for row, segment in enumerate(segments)], direction, glossary
                    )
                    found[name] += sum(bool(checker.check(segment)) for segment in spoilt.values())
                    planted[name] += len(spoilt)
    for name, count in planted.items():
        print(f"{name}: {found[name] / count:.1%} of {count:,}")
    print(
        f"Complaints of {total:,} segments:",
        ", ".join(f"{kind} {count / total:.1%}" for kind, count in complaints.most_common()),
    )


if __name__ == "__main__":
    main()
