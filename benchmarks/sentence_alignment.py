"""The precision, recall and speed of `dragoman pairs`, on two documents that are built from a corpus.

    python benchmarks/sentence_alignment.py data/libreoffice-en-de/train --from en --to de

Each pair of single sentences becomes a paragraph of an HTML page. On each side a tenth of them are deleted, or merged
with the next. A found pair is right if it is exactly a smallest group of sentences that translate each other.
"""

import argparse
import html
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.data.sentence_pairs import sentences_of


def damage(count, share, rng):
    """Return the rows of each paragraph of one side, after some are deleted and some merged with the next."""
    paragraphs = []
    row = 0
    while row < count:
        draw = rng.random()
        size = 2 if draw < share / 2 and row + 1 < count else 1
        if not share / 2 <= draw < share:
            paragraphs.append(list(range(row, row + size)))
        row += size
    return paragraphs


def true_pairs(sides):
    """Return the smallest groups of sentences that share their rows. Each side lists (text, rows) in order."""
    groups = []
    for side, sentences in enumerate(sides):
        groups += [(min(rows), max(rows), side, text) for text, rows in sentences]
    merged = []
    end = -1
    for first, last, side, text in sorted(groups, key=lambda group: group[0]):
        if first > end:
            merged.append(["", ""])
        merged[-1][side] += text
        end = max(end, last)
    return [pair for pair in merged if all(pair)]


def sentences_with_rows(texts, paragraphs, language):
    """A merged paragraph is two sentences again if its first has a full stop, and otherwise it is one."""
    for rows in paragraphs:
        paragraph = " ".join(texts[row] for row in rows)
        if len(sentences_of(paragraph, language)) == len(rows):
            yield from ((texts[row], [row]) for row in rows)
        else:
            yield paragraph, rows


def keys_of(pairs):
    return Counter(tuple("".join(text.split()) for text in pair) for pair in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--from", dest="source", required=True)
    parser.add_argument("--to", dest="target", required=True)
    parser.add_argument("--sentences", type=int, default=20_000)
    parser.add_argument("--damage", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    languages = arguments.source, arguments.target
    pairs = read_pairs(arguments.corpus, *languages)
    pairs = [pair for pair in pairs if all(len(found) == 1 for found in map(sentences_of, pair, languages))]
    pairs = pairs[: arguments.sentences]
    rng = random.Random(arguments.seed)
    sides = []
    with tempfile.TemporaryDirectory() as folder:
        pages = [Path(folder, f"{language}.html") for language in languages]
        for page, texts, language in zip(pages, zip(*pairs, strict=True), languages, strict=True):
            paragraphs = damage(len(pairs), arguments.damage, rng)
            body = "".join(f"<p>{html.escape(' '.join(texts[row] for row in rows))}</p>\n" for rows in paragraphs)
            page.write_text(f"<!DOCTYPE html><meta charset=utf-8>{body}", "utf-8")
            sides.append(list(sentences_with_rows(texts, paragraphs, language)))
        started = time.perf_counter()
        found = keys_of(dragoman.pairs(*pages, source=arguments.source, target=arguments.target))
        seconds = time.perf_counter() - started
    expected = keys_of(true_pairs(sides))
    right = (found & expected).total()
    print(
        f"{len(pairs):,} sentences in {seconds:.1f} s: "
        f"precision {right / found.total():.3f}, recall {right / expected.total():.3f}"
    )


if __name__ == "__main__":
    main()
