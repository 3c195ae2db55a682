"""What a phrase-based model and its memory cost for each word, on a large corpus and on its first tenth.

A smaller corpus is grown to the size that is asked for. Each copy of it has its own spellings of all but the commonest
words, so its phrases and n-grams are new, as those of real text would not all be.
"""

import argparse
from collections import Counter
from itertools import count, islice
from pathlib import Path
from string import ascii_lowercase

import sacrebleu
from measuring import DRAGOMAN, describe_processor, measure

from dragoman.core.files import write_lines
from dragoman.formats.lines import read_lines

SHARED_WORDS = 100
TEST_PAIRS = 1000


def grow(lines, joined_share):
    """Yield the lines, and then copies of them without end. So great a share are two lines joined."""
    counts = Counter(word for line in lines for word in line.split())
    shared = {word for word, _ in counts.most_common(SHARED_WORDS)}
    for copy in count():
        suffix = "".join(ascii_lowercase[int(digit)] for digit in str(copy)) if copy else ""
        respelt = {word: word + suffix if word.isalpha() and word not in shared else word for word in counts}
        copied = (" ".join(map(respelt.get, line.split())) for line in lines)
        for number, line in enumerate(copied):
            yield f"{line} {next(copied, '')}" if number % 100 < 100 * joined_share else line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pair", type=Path, nargs=2, help="the two sides of a tokenised corpus")
    parser.add_argument("work", type=Path, help="a folder for the corpora and the models")
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--words", type=int, default=30_000_000, help="of both sides")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    sides = [list(read_lines(path)) for path in arguments.pair]
    sources, references = (side[-TEST_PAIRS:] for side in sides)
    write_lines(work / "test.txt", sources)
    words_per_pair = sum(len(line.split()) for side in sides for line in side) / len(sides[0])
    joined_share = arguments.words / arguments.pairs / words_per_pair - 1

    print(describe_processor())
    print("| Pairs | Words | Seconds | MB | µs a word | Bytes a word | MB to translate | BLEU |\n" + "|--:" * 8 + "|")
    for pairs in (arguments.pairs // 10, arguments.pairs):
        files = [work / f"{pairs}.{name}" for name in ("source", "target")]
        for side, file in zip(sides, files, strict=True):
            write_lines(file, islice(grow(side[:-TEST_PAIRS], joined_share), pairs))
        words = sum(len(line.split()) for file in files for line in read_lines(file))
        model = work / f"model-{pairs}"
        options = ["--from=source", "--to=target", "--arch=phrase", "--pretokenized", "--set=keep_memory=true"]
        cost = measure(*DRAGOMAN, "train", "--pair", *files, *options, "-o", model)
        use = measure(*DRAGOMAN, "translate", model, work / "test.txt", "-o", work / "out.txt", "--force")
        bleu = sacrebleu.corpus_bleu(list(read_lines(work / "out.txt")), [references], tokenize="none", force=True)
        totals = f"{pairs:,} | {words:,} | {cost.seconds:.0f} | {cost.megabytes:,.0f}"
        per_word = f"{cost.seconds * 1e6 / words:.1f} | {cost.megabytes * 1e6 / words:.0f}"
        print(f"| {totals} | {per_word} | {use.megabytes:,.0f} | {bleu.score:.2f} |", flush=True)


if __name__ == "__main__":
    main()
