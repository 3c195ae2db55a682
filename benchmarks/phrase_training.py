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
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for part, original in (("train", "train"), ("val", "val"), ("test", "test2016")):
            for language in ("en", arguments.to):
                lines = read_lines(arguments.data / f"{original}.{language}.gz")
                lines = lines[: arguments.pairs] if part == "train" else lines
                (work / f"{part}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")

        train = (*DRAGOMAN, "train", work / "train", "--dev", work / "val", "--from=en", "--to", arguments.to)
        train += ("--arch=phrase", "--pretokenized")
        measure(*train, "--steps=2", "-o", work / "compiling")
        tables = measure(*train, "--set=tuning_rounds=0", "-o", work / "untuned").seconds
        for seed in range(1, arguments.seeds + 1):
            cost = measure(*train, "--seed", seed, "-o", work / f"seed{seed}")
            bleu = json.loads(measure(*DRAGOMAN, "evaluate", work / f"seed{seed}", work / "test", "--json").output)[
                "bleu"
            ]
            figures = f"{tables:.0f} | {cost.seconds - tables:.0f} | {cost.seconds:.0f} | {cost.megabytes:.0f}"
            print(f"| dragoman, seed {seed} | {figures} | {bleu:.2f} |", flush=True)

        if arguments.moses:
            variables = {"MOSES": str(arguments.moses.resolve()), "ALIGN": str(arguments.fast_align.resolve())}
            variables |= {"F": "en", "E": arguments.to, "CORES": str(CORES), "OMP_NUM_THREADS": "1", "LC_ALL": "C"}
            variables["SEARCH"] = f"-threads {CORES} -v 0 -search-algorithm 1 -cube-pruning-pop-limit 400"
            building, tuning, _ = (
                measure("sh", "-ec", f"cd {shlex.quote(name)}\n{script}", **variables)
                for script in (MOSES_TABLES, MOSES_TUNING, MOSES_TEST)
            )
            texts = read_lines(work / "translation"), read_lines(work / f"test.{arguments.to}")
            bleu = corpus_scores(*texts, arguments.to, pretokenized=True).bleu
            figures = f"{building.seconds:.0f} | {tuning.seconds:.0f} | {building.seconds + tuning.seconds:.0f}"
            print(f"| Moses | {figures} | {max(building.megabytes, tuning.megabytes):.0f} | {bleu:.2f} |")


if __name__ == "__main__":
    main()
