"""Training and tuning a phrase-based system on tokenised text, beside Moses with fast_align, on all cores."""

import argparse
import json
import os
import shlex
import tempfile
from pathlib import Path

from measuring import DRAGOMAN, describe_processor, measure

from dragoman.formats.lines import read_lines
from dragoman.metrics.bleu import corpus_scores

CORES = len(os.sched_getaffinity(0))
# The variables come from the environment. Both directions are aligned at once.
MOSES_TABLES = """
paste -d '\t' train.$F train.$E | sed 's/\t/ ||| /' > pairs
"$ALIGN/fast_align" -i pairs -d -o -v > forward & "$ALIGN/fast_align" -i pairs -d -o -v -r > reverse; wait
mkdir model; "$ALIGN/atools" -i forward -j reverse -c grow-diag-final-and > model/aligned.grow-diag-final-and
"$MOSES/bin/lmplz" -o 5 -S 1G < train.$E > lm.arpa; "$MOSES/bin/build_binary" lm.arpa lm.bin
"$MOSES/scripts/training/train-model.perl" -root-dir . -corpus train -f $F -e $E -first-step 4 -cores $CORES -parallel \
    -alignment grow-diag-final-and -reordering msd-bidirectional-fe -lm 0:5:$PWD/lm.bin:8
"""
MOSES_TUNING = """
"$MOSES/scripts/training/mert-moses.pl" $PWD/val.$F $PWD/val.$E "$MOSES/bin/moses" $PWD/model/moses.ini \
    --mertdir "$MOSES/bin" --threads $CORES --decoder-flags "$SEARCH" --return-best-dev
"""
MOSES_TEST = '"$MOSES/bin/moses" -f mert-work/moses.ini $SEARCH < test.$F > translation'


def run_dragoman(work: Path, target: str, seeds: int) -> None:
    """Train, tune and score with each seed, and print a row for each."""
    train = [*DRAGOMAN, "train", work / "train", "--dev", work / "val", "--from=en", "--to", target]
    train += ["--arch=phrase", "--pretokenized"]
    measure(*train, "--steps=2", "-o", work / "compiling")
    table_seconds = measure(*train, "--set=tuning_rounds=0", "-o", work / "untuned").seconds
    for seed in range(1, seeds + 1):
        model = work / f"seed{seed}"
        cost = measure(*train, "--seed", seed, "-o", model)
        scores = json.loads(measure(*DRAGOMAN, "evaluate", model, work / "test", "--json").output)
        times = f"{table_seconds:.0f} | {cost.seconds - table_seconds:.0f} | {cost.seconds:.0f}"
        print(f"| dragoman, seed {seed} | {times} | {cost.megabytes:.0f} | {scores['bleu']:.2f} |", flush=True)


def run_moses(work: Path, target: str, moses: Path, fast_align: Path) -> None:
    """Train, tune and score with Moses' own scripts, and print its row."""
    variables = {
        "MOSES": str(moses.resolve()),
        "ALIGN": str(fast_align.resolve()),
        "F": "en",
        "E": target,
        "CORES": str(CORES),
        "OMP_NUM_THREADS": "1",
        "LC_ALL": "C",
        "SEARCH": f"-threads {CORES} -v 0 -search-algorithm 1 -cube-pruning-pop-limit 400",
    }
    tables, tuning, _ = (
        measure("sh", "-ec", f"cd {shlex.quote(str(work))}\n{script}", **variables)
        for script in (MOSES_TABLES, MOSES_TUNING, MOSES_TEST)
    )
    hypotheses = read_lines(work / "translation")
    references = read_lines(work / f"test.{target}")
    bleu = corpus_scores(hypotheses, references, target, pretokenized=True).bleu
    times = f"{tables.seconds:.0f} | {tuning.seconds:.0f} | {tables.seconds + tuning.seconds:.0f}"
    print(f"| Moses | {times} | {max(tables.megabytes, tuning.megabytes):.0f} | {bleu:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train, val and test2016, gzipped")
    parser.add_argument("--to", default="de")
    parser.add_argument("--pairs", type=int, help="use only the first so many")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--moses", type=Path, help="its folder, with bin and scripts; left out, only ours is run")
    parser.add_argument("--fast-align", type=Path, help="the folder with fast_align and atools")
    arguments = parser.parse_args()

    print(describe_processor())
    print("| System | Tables, s | Tuning, s | In all, s | MB | BLEU |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for part, original in (("train", "train"), ("val", "val"), ("test", "test2016")):
            for language in ("en", arguments.to):
                lines = read_lines(arguments.data / f"{original}.{language}.gz")
                lines = lines[: arguments.pairs] if part == "train" else lines
                (work / f"{part}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")
        run_dragoman(work, arguments.to, arguments.seeds)
        if arguments.moses:
            run_moses(work, arguments.to, arguments.moses, arguments.fast_align)


if __name__ == "__main__":
    main()
