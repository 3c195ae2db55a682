"""Train English to German for three minutes on the messages of Gramps, the genealogy program.

The default downloads a pretrained network, fine-tunes it, and guides it with phrases and near matches.

The translations are the work of the Gramps translators, under the GPL. They are fetched, never stored here.
"""

import argparse
import csv
import hashlib
import random
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from translate.storage.mo import mofile

import dragoman

REQUIREMENT = "gramps==6.0.8"
WHEEL = "gramps-6.0.8-py3-none-any.whl"
SHA256 = "56f03bcb643320eb9f9892d4c3f8bbe7c4c4d2e4c71e56f598584af24561ec1c"
CATALOGUE = "gramps-6.0.8.data/data/share/locale/de/LC_MESSAGES/gramps.mo"
HELD_OUT = 500  # for development, and as many again for the score

SAMPLES = [
    "Select a family tree",
    "The file could not be opened.",
    "Add a new note to the selected person",
    "Show the date of birth. Delete the selected event.",
    "%(name)s was born in %(place)s.",
    "Found 12 people without a surname",
]


def fetch_catalogue(folder: Path) -> Path:
    """Download the wheel unless `folder` has it, and return its German catalogue. It is never installed."""
    wheel = folder / WHEEL
    catalogue = folder / "gramps.mo"
    if not wheel.exists():
        flags = ["--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"]
        run([sys.executable, "-m", "pip", "download", *flags, "--dest", str(folder), REQUIREMENT])
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
        sys.exit(f"{wheel} does not have the expected SHA-256. Delete it and try again.")
    with zipfile.ZipFile(wheel) as archive:
        catalogue.write_bytes(archive.read(CATALOGUE))
    return catalogue


def write_splits(catalogue: Path) -> list[Path]:
    """Write the tables to train, tune and score on. (`dragoman train` would read the catalogue itself, too.)"""
    messages = mofile.parsefile(str(catalogue)).units
    pairs = list({str(unit.source): str(unit.target) for unit in messages if not unit.isheader()}.items())
    random.Random(0).shuffle(pairs)
    parts = {"train": pairs[2 * HELD_OUT :], "dev": pairs[HELD_OUT : 2 * HELD_OUT], "held-out": pairs[:HELD_OUT]}
    for name, rows in parts.items():
        with catalogue.with_name(f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("en", "de"), *rows])
    return [catalogue.with_name(f"{name}.csv") for name in parts]


def run_dragoman(*words: str | Path) -> None:
    """Show a command as a user would type it, and run it."""
    print(f"\n$ dragoman {shlex.join(map(str, words))}", flush=True)
    run([sys.executable, "-m", "dragoman", *map(str, words)])


def run(command: list[str]) -> None:
    """Run a command, and end the demo with its status if it fails."""
    if status := subprocess.run(command).returncode:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus and the model")
    parser.add_argument("--minutes", default="3")
    arguments = parser.parse_args()

    model = arguments.folder / "en-de"
    training, dev, held_out = write_splits(fetch_catalogue(arguments.folder))
    run_dragoman("train", training, "--dev", dev, "--from=en", "--to=de", "-o", model, "--minutes", arguments.minutes)
    for source, translation in zip(SAMPLES, dragoman.load(model).translate(SAMPLES), strict=True):
        print(f"\nen  {source}\nde  {translation}")
    run_dragoman("evaluate", model, held_out)
    command = Path(sys.executable).with_name("dragoman")
    print(f"\nTry your own:  echo 'Edit the place' | {shlex.join([str(command), 'translate', str(model)])}")


if __name__ == "__main__":
    main()
