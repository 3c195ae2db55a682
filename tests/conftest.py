import functools
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from toy import make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman.cli.app import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
def model(tmp_path_factory):
    """A folder with a model that has learnt the toy language."""
    folder = tmp_path_factory.mktemp("learnt")
    settings = {"width": 64, "feed_forward": 64, "decoder_layers": 2, "batch_tokens": 600, "dropout": 0}
    settings |= {"token_dropout": 0, "subword_dropout": 0, "precision": "fp32"}
    train_tiny(write_sides(folder / "train", make_pairs(8000)), folder / "model", settings, steps=600)
    return folder / "model"


@pytest.fixture(scope="session")
def translator(model):
    return dragoman.load(model)


@pytest.fixture(scope="session")
def phrase_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    train_phrases(write_sides(folder / "train", make_pairs(3000)), folder / "model")
    return folder / "model"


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
