"""A toy language pair, translated word for word, that a tiny model learns in seconds."""

import random
import re
import subprocess
import sys
from pathlib import Path

import dragoman
from dragoman.cli.app import app
from dragoman.core.corpus import Corpus
from dragoman.formats.languages import Direction
from dragoman.memory.store import TranslationMemory
from dragoman.translators.memory import WithMemory

ENGLISH = """the shop is closed come back at bring bags good morning night pay euros by day cake ready plates
hi you have files in see or write to stop he said it’s late door open saved red car yes"""
GERMAN = """das Laden ist zu komm retour um hol Taschen gut Morgen Nacht zahl Euro bis Tag Kuchen fertig Teller
hallo du hast Dateien im sieh oder schreib an halt er sagte es spät Tür offen gesichert rot Auto ja"""
LEXICON = dict(zip(ENGLISH.split(), GERMAN.split(), strict=True))

TINY = {"width": 32, "feed_forward": 32, "encoder_layers": 1, "decoder_layers": 1, "batch_tokens": 200}
TINY_FLAGS = [f"--set={name}={value}" for name, value in TINY.items()]

# Sentences, each with the spans that its translation must carry over unchanged.
CARRIED = [
    ("Pay 417 euros by day 28.", ["417", "28"]),
    ("The cake is ready. 🎂 Bring plates 👩🏽‍🍳", ["🎂", "👩🏽‍🍳"]),
    ("See Ωμέγα 東京 by night.", ["Ωμέγα 東京"]),
    ("Hi %1$s, you have %2$d files in {folder}.", ["%1$s", "%2$d", "{folder}"]),
    (
        "See https://example.org/red_car?id=7 or write to help@example.org.",
        ["https://example.org/red_car?id=7", "help@example.org"],
    ),
    (" ".join(f"pay {{n{index}}}" for index in range(20)), [f"{{n{index}}}" for index in range(20)]),
]
STORED_MODELS = Path(__file__).parent / "stored_models"


def reference(sentence):
    """Return the true translation of an English sentence."""
    words = re.sub(r"[A-Za-z’]+", lambda word: LEXICON[word[0].lower()], sentence)
    return re.sub(r"[^\W\d]", lambda letter: letter[0].upper(), words, count=1)


def make_pairs(count, seed=0):
    """Return random sentences, with some numbers and punctuation, each beside its translation."""
    rng = random.Random(seed)
    pairs = []
    for _ in range(count):
        words = rng.sample(list(LEXICON), rng.randint(1, 8))
        for _ in range(rng.choice([0, 0, 0, 1, 2, 3])):
            words.insert(rng.randint(1, len(words)), str(rng.randint(1, 999)))
        if len(words) > 1 and rng.random() < 0.2:
            words[0] += ","
        sentence = " ".join(words).capitalize() + rng.choice(["", ".", ".", "!"])
        pairs.append((sentence, reference(sentence)))
    return pairs


def write_sides(prefix, pairs):
    """Write `pairs` to `prefix`.en and `prefix`.de, and return the prefix."""
    english, german = zip(*pairs, strict=True)
    return write_languages(prefix, en=english, de=german)


def backwards(sentence):
    """Translate into a third language, which is English with each word spelt from its end."""
    return re.sub(r"[A-Za-z’]+", lambda word: word[0].lower()[::-1] + "q", sentence).capitalize()


class Mirror(dragoman.Translator):
    """Writes each text's words in capitals and from last to first, with the true links. It notes what it is asked."""

    source = "en"
    target = "de"
    pretokenized = False

    def __init__(self):
        self.asked = []

    def nbest(self, texts, n, **options):
        texts = list(texts)
        self.asked += texts
        return [[self.mirror(text)] for text in texts]

    def mirror(self, text):
        body = text.rstrip(".")
        words = body.split(" ")
        mirrored = " ".join(word if set(word) & set("{%") else word.upper() for word in words[::-1])
        links = tuple((position, len(words) - 1 - position) for position in range(len(words)))
        return dragoman.Translation(mirrored + text[len(body) :], 0.0, 0.0, alignment=links)

    def score(self, sources, targets):
        raise NotImplementedError


class Rewriting(Mirror):
    """Translates with a function of the text, and gives no links."""

    def __init__(self, rewrite):
        super().__init__()
        self.mirror = lambda text: dragoman.Translation(rewrite(text), 0.0, 0.0)


def remembering(*units, target="de"):
    """Return a mirror with these units as the memory that its user has given."""
    mirror = Mirror()
    mirror.target = target
    return WithMemory(mirror, TranslationMemory.of(units, Direction("en", target)))


def write_languages(prefix, **sides):
    """Write each language's lines to a file with its code for a suffix, and return the prefix."""
    for language, lines in sides.items():
        prefix.with_name(f"{prefix.name}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return prefix


def lines_of(path):
    """Return the lines of a file, where only a line feed ends one."""
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def corpus_of(pairs):
    """Return `pairs` as a corpus, as if they had been read from a file."""
    corpus = Corpus("c")
    for line, pair in enumerate(pairs, 1):
        corpus.add(*pair, line)
    return corpus


def train_tiny(corpus, output, settings=None, **options):
    """Train a tiny network, for three steps unless `options` say otherwise."""
    options = {
        "arch": "transformer",
        "steps": 3,
        "threads": 2,
        "device": "cpu",
        "source": "en",
        "target": "de",
    } | options
    settings = {**TINY, **(settings or {})}
    return dragoman.train(corpus, output=output, settings=settings, **options)


def train_phrases(corpus, output, **options):
    """Train a phrase-based model from English to German."""
    return dragoman.train(corpus, source="en", target="de", output=output, arch="phrase", **options)


def parse_links(line):
    """Return the sorted links of a word alignment such as `0-1 1-0`."""
    return sorted(tuple(map(int, link.split("-"))) for link in line.split())


def run_cli(*arguments):
    """Run a command for a fixture that outlives the `cli` of one test. A mistake raises its error."""
    app(list(map(str, arguments)), standalone_mode=False)


def start(*arguments, **options):
    """Start the command line as a process of its own, with pipes for its three streams."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "dragoman", *map(str, arguments)], **pipes, **options)
