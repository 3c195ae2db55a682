"""The lexicon: given names, and for other words the lexemes that have been induced."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from grammar import Lexeme, spoken_constants
from terms import Term

from dragoman import DragomanError
from dragoman.core.files import write_atomically
from dragoman.formats.lines import read_lines

Names = dict[tuple[str, ...], list[str]]
"""The constants that some words may name."""

SKIP: Lexeme = ()
"""The lexeme of a word that means nothing."""

_STEM_LENGTH = 5
_EM_ITERATIONS = 10
_LEAST_PROBABILITY = 0.005
_NAME = re.compile(r"(.+?)\s*:-\s*NP\s*:\s*(\S+:\w+)", re.IGNORECASE)


class Question(NamedTuple):
    """A question's words, with its logical form."""

    words: tuple[str, ...]
    form: Term


def split_words(text: str) -> tuple[str, ...]:
    """Return a text's words in lower case, without punctuation."""
    return tuple(re.findall(r"\w+(?:-\w+)*", text.lower().replace("'", "")))


def stem(word: str) -> str:
    """Return what the forms of a word have in common."""
    return word.removesuffix("s")[:_STEM_LENGTH]


def read_names(path: Path, further: Iterable[tuple[str, str]]) -> Names:
    """Read lines such as `new york :- NP : new_york:s`, and add those of the `further` names that they lack."""
    names: Names = defaultdict(list)
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        if entry := _NAME.fullmatch(line):
            if entry[2] not in names[split_words(entry[1])]:
                names[split_words(entry[1])].append(entry[2])
        elif line and not line.startswith("//"):
            raise DragomanError(f"{path}, line {number}: write a name as `new york :- NP : new_york:s`.")
    listed = set(names)
    for name, constant in further:
        if split_words(name) not in listed:
            names[split_words(name)].append(constant)
    return dict(names)


def find_names(words: Sequence[str], names: Names) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the constant of each name in a question."""
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            for constant in names.get(tuple(words[start:end]), ()):
                yield start, end, constant


@dataclass
class Lexicon:
    """What words may mean."""

    names: Names
    associations: dict[str, dict[str, float]]
    """For each stem, the probability that it brings each constant."""
    lexemes: dict[str, set[Lexeme]] = field(default_factory=dict)
    """The induced lexemes, by stem."""

    @classmethod
    def begin(cls, questions: Iterable[Question], names: Names) -> Self:
        """Return a lexicon without lexemes, whose associations come from IBM Model 1 on all but the names."""
        bitext = []
        for words, form in questions:
            constants = spoken_constants(form)
            named = [name for name in find_names(words, names) if name[2] in constants]
            in_names = {place for start, end, _ in named for place in range(start, end)}
            stems = [stem(word) for place, word in enumerate(words) if place not in in_names]
            bitext.append((stems, [constant for constant in constants if all(constant != name[2] for name in named)]))
        return cls(names, _associate(bitext))

    def prior(self, word: str, lexeme: Lexeme) -> float:
        """Return the log-probability that a word has a lexeme, by the associations alone."""
        probabilities = self.associations.get(stem(word), {})
        if lexeme == SKIP:
            return math.log(max(1 - sum(probabilities.values()), 0.05))
        return math.log(max(min(probabilities.get(constant, 0) for constant in lexeme), _LEAST_PROBABILITY))

    def save(self, path: Path) -> None:
        """Store all but the names."""
        lexemes = {key: sorted(lexemes) for key, lexemes in sorted(self.lexemes.items())}
        write_atomically(path, json.dumps({"lexemes": lexemes, "associations": self.associations}, indent=1))

    @classmethod
    def load(cls, path: Path, names: Names) -> Self:
        """Read what `save` wrote."""
        stored = json.loads(path.read_bytes())
        return cls(
            names, stored["associations"], {key: set(map(tuple, rows)) for key, rows in stored["lexemes"].items()}
        )


def _associate(bitext: Sequence[tuple[list[str], list[str]]]) -> dict[str, dict[str, float]]:
    """Return how many of each constant each stem is expected to bring. The empty stem takes the rest."""
    occurrences = Counter(key for stems, _ in bitext for key in ["", *stems])
    shares: dict[tuple[str, str], float] = defaultdict(lambda: 1.0)
    for _ in range(_EM_ITERATIONS):
        counts = Counter[tuple[str, str]]()
        for stems, constants in bitext:
            for constant in constants:
                total = sum(shares[key, constant] for key in ["", *stems])
                for key in ["", *stems]:
                    counts[key, constant] += shares[key, constant] / total
        # The added occurrence keeps a rare word from collecting the constants of its questions.
        shares = {(key, constant): count / (occurrences[key] + 1) for (key, constant), count in counts.items()}
    associations = defaultdict(dict)
    for (key, constant), share in shares.items():
        if share > _LEAST_PROBABILITY:
            associations[key][constant] = share
    return dict(associations)
