"""The time to learn and to apply BPE, as whole commands, beside subword-nmt. Both must give the same tokens."""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_bytes, read_lines
from dragoman.text.subwords.bpe import words_of


def tokens_by_line(path: Path) -> list[list[str]]:
    """Return each line's tokens. The spaces differ: dragoman keeps a run of them, where subword-nmt leaves one."""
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
    with tempfile.TemporaryDirectory() as scratch:
        text, codes, output, peer_output = (Path(scratch, name) for name in ("text", "codes", "output", "peer"))
        text.write_bytes(b"".join(map(read_bytes, arguments.files)))
        tasks = {
            "learn": (["learn", text, "--merges", arguments.merges], ["learn-bpe", "-s", arguments.merges]),
            "apply": (["apply", codes, text], ["apply-bpe", "-c", codes]),
        }
        for task, (flags, peer_flags) in tasks.items():
            command = [*DRAGOMAN, "bpe", *flags, "-o", output]
            peer_command = [arguments.subword_nmt, *peer_flags, "-i", text, "-o", peer_output]
            seconds = min(measure(*command).seconds for _ in range(arguments.repeats))
            peer_seconds = min(measure(*peer_command).seconds for _ in range(arguments.repeats))
            if tokens_by_line(output) != tokens_by_line(peer_output):
                sys.exit(f"The outputs of `{task}` differ.")
            output.replace(codes)
            print(f"| {task} | {seconds:.2f} | {peer_seconds:.2f} | {peer_seconds / seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
