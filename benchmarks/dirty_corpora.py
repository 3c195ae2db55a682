"""The BLEU of phrase-based models whose corpus is one third dirt, against that of the clean corpus.

    python benchmarks/dirty_corpora.py data/libreoffice-en-de data/medical-en-fr/train.fr.gz --from en --to de

Untranslated pairs and pairs with a foreign target are added and shuffled in. Shifted pairs take the place of clean
ones: in blocks of 100 lines, a third of the corpus gets the targets of one or two lines further on.
"""

import argparse
import logging
import random
import tempfile
import time
from pathlib import Path

import dragoman
from dragoman.api.arguments import read_pairs
from dragoman.formats.lines import read_lines

_BLOCK = 100


def with_dirt(kind, pairs, foreign_lines, rng):
    if kind == "clean":
        return pairs
    if kind == "shifted":
        offsets = [rng.choice([1, 2]) if block % 3 == 1 else 0 for block in range(len(pairs) // _BLOCK + 1)]
        return [(pair[0], pairs[(row + offsets[row // _BLOCK]) % len(pairs)][1]) for row, pair in enumerate(pairs)]
    sources = [source for source, _ in rng.sample(pairs, len(pairs) // 2)]
    targets = sources if kind == "untranslated" else rng.choices(foreign_lines, k=len(sources))
    mixed = [*pairs, *zip(sources, targets, strict=True)]
    rng.shuffle(mixed)
    return mixed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with the corpora train, dev and test")
    parser.add_argument("foreign", type=Path, help="text in a third language")
    parser.add_argument("--from", dest="source", required=True)
    parser.add_argument("--to", dest="target", required=True)
    parser.add_argument("--kinds", nargs="+", default=["clean", "untranslated", "foreign", "shifted"])
    parser.add_argument("--no-filters", action="store_true")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    languages = arguments.source, arguments.target
    pairs = read_pairs(arguments.data / "train", *languages)
    for kind in arguments.kinds:
        dirty = with_dirt(kind, pairs, read_lines(arguments.foreign), random.Random(arguments.seed))
        with tempfile.TemporaryDirectory() as folder:
            for language, lines in zip(languages, zip(*dirty, strict=True), strict=True):
                Path(folder, f"train.{language}").write_text("\n".join(lines) + "\n", "utf-8")
            started = time.perf_counter()
            translator = dragoman.train(
                Path(folder, "train"),
                source=arguments.source,
                target=arguments.target,
                dev=arguments.data / "dev",
                output=Path(folder, "model"),
                arch="phrase",
                settings={"filter_pairs": not arguments.no_filters},
                seed=arguments.seed,
                threads=arguments.threads,
            )
            seconds = time.perf_counter() - started
            bleu = dragoman.evaluate(translator, arguments.data / "test").bleu
        print(f"{kind:14}{bleu:6.2f} BLEU{seconds:6.0f} s", flush=True)


if __name__ == "__main__":
    main()
