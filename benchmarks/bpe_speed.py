"""The time to learn and to apply BPE, as whole commands, beside subword-nmt. Both must give the same tokens."""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_bytes, read_lines
from dragoman.text.bpe import words_of


def tokens_by_line(path: Path) -> list[list[str]]:
    """dragoman keeps a run of spaces, where subword-nmt leaves one."""
    return list(map(words_of, read_lines(path)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="tokenised text, perhaps gzipped")
    parser.add_argument("--subword-nmt", type=Path, required=True, help="its executable")
    parser.add_argument("--merges", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    arguments = parser.parse_args()

    print(describe_processor())
    print("| Task | dragoman, s | subword-nmt, s | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        text, codes, ours, theirs = (Path(name, file) for file in ("text", "codes", "ours", "theirs"))
        text.write_bytes(b"".join(map(read_bytes, arguments.files)))
        tasks = {
            "learn": (["learn", text, "--merges", arguments.merges], ["learn-bpe", "-s", arguments.merges]),
            "apply": (["apply", codes, text], ["apply-bpe", "-c", codes]),
        }
        for task, (our_words, their_words) in tasks.items():
            commands = (
                [*DRAGOMAN, "bpe", *our_words, "-o", ours],
                [arguments.subword_nmt, *their_words, "-i", text, "-o", theirs],
            )
            own, peer = (min(measure(*command).seconds for _ in range(arguments.repeats)) for command in commands)
            if tokens_by_line(ours) != tokens_by_line(theirs):
                sys.exit(f"The outputs of `{task}` differ.")
            ours.replace(codes)
            print(f"| {task} | {own:.2f} | {peer:.2f} | {peer / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
