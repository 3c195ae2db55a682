import functools
import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from toy import make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman.cli.app import main
from dragoman.core.files import atomic_folder

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Each of the first two compiles an engine's kernels and trains its model, for both.
# The slow ones follow, so that none of them is left to end alone.
BEGUN_FIRST = ["phrase_system", "search", "hybrid", "pretrained", "training_data", "manual", "nothing_lost", "cli"]


def pytest_configure(config):
    """Processes that run tests side by side get cores of their own, or their threads would mostly wait."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores, number = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(BEGUN_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture
def shared():
    """Finds real corpora and other tools' output, which are kept beside the repository."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
        return SHARED / name

    return find


@pytest.fixture
def corpus(tmp_path):
    return write_sides(tmp_path / "train", make_pairs(200))


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """The first process to need a model trains it, and each takes a copy."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def copy(name, pairs, train):
        with FileLock(common / f"{name}.lock"):
            if not (folder := common / name).exists():
                with atomic_folder(folder) as unfinished:
                    train(write_sides(unfinished / "train", make_pairs(pairs)), unfinished / "model")
        return shutil.copytree(folder, own / f"{name}-copy") / "model"

    return copy


@pytest.fixture(scope="session")
def model(trained_once):
    """A folder with a model that has learnt the toy language."""
    settings = {"width": 64, "feed_forward": 64, "decoder_layers": 2, "batch_tokens": 600, "dropout": 0}
    settings |= {"token_dropout": 0, "subword_dropout": 0, "precision": "fp32"}
    return trained_once("learnt", 8000, functools.partial(train_tiny, settings=settings, steps=600))


@pytest.fixture(scope="session")
def translator(model):
    return dragoman.load(model)


@pytest.fixture(scope="session")
def phrase_model(trained_once):
    return trained_once("phrases", 3000, train_phrases)


@pytest.fixture(scope="session")
def phrase_translator(phrase_model):
    return dragoman.load(phrase_model)


@pytest.fixture(scope="session", params=["model", "phrase_model"])
def any_model(request):
    """The folder of each engine's model of the toy language."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def any_translator(any_model):
    return dragoman.load(any_model)


@pytest.fixture(scope="session")
def weak_translator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weak")
    return train_tiny(write_sides(folder / "train", make_pairs(2000)), folder / "model", steps=25)


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Gives the folder of a tiny, random `transformers` model of a kind in `tiny_pretrained.KINDS`."""
    from tiny_pretrained import save_tiny

    return functools.cache(lambda kind: save_tiny(kind, tmp_path_factory.mktemp("pretrained") / kind))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd):
    """Runs the command line in this process, which saves importing torch each time."""
    logger = logging.getLogger("dragoman")
    for attribute in ("handlers", "propagate"):
        monkeypatch.setattr(logger, attribute, getattr(logger, attribute))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dragoman", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code, *capfd.readouterr())

    return run
