import functools
import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from toy import Mirror, make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman.cli.app import main
from dragoman.core.files import atomic_folder

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Each of the first two compiles an engine's kernels and trains its model, for both.
# The slow ones follow, so that none of them is left to end alone.
BEGUN_FIRST = ["phrase_system", "search", "hybrid", "pretrained", "training_data", "manual", "stored_models", "cli"]


def pytest_configure(config):
    """Processes that run tests side by side get cores of their own, or their threads would mostly wait."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores, number = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(BEGUN_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def receipts_apart(tmp_path_factory):
    """Keeps the receipts of the tests' outputs out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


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
    """The first process to need a model trains it, and each takes a copy.

    The folder that DRAGOMAN_TEST_MODELS names keeps the models from one run of the tests to the next.
    """
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    common = Path(os.environ.get("DRAGOMAN_TEST_MODELS", common))
    common.mkdir(exist_ok=True)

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


@pytest.fixture(scope="session")
def hybrid_model(trained_once, model):
    """The kind of model that `train` makes by default: phrases, with recurrent and Transformer features."""
    settings = {"feature_width": 12, "tuning_nbest": 10, "tuning_rounds": 2, "restarts": 0, "forward_model": str(model)}
    settings |= {"rnn": "decoder", "forward": "nbest", "pooled": 3, "rescored": 5}
    train = functools.partial(dragoman.train, source="en", target="de", arch="hybrid", settings=settings, steps=3)
    return trained_once("hybrid", 3000, lambda corpus, output: train(corpus, output=output))


@pytest.fixture(scope="session", params=["model", "phrase_model", "hybrid_model"])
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


@pytest.fixture
def through(tmp_path):
    """Gives a function that translates a document with a name and a content, and returns the new content."""

    def translate(name, content, translator=None, **options):
        is_text = isinstance(content, str)
        output = tmp_path / "out"
        output.unlink(missing_ok=True)
        (tmp_path / name).write_bytes(content.encode() if is_text else content)
        dragoman.translate_file(translator or Mirror(), tmp_path / name, output, **options)
        return output.read_bytes().decode() if is_text else output.read_bytes()

    return translate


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
