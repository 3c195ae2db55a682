"""The fixtures that all tests share, the `slow` marker, and the order in which the files run."""

import functools
import gc
import hashlib
import importlib.metadata
import logging
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from mock_hub import serve_hub
from slowness import TESTS, is_slow
from toy import Mirror, make_pairs, train_phrases, train_tiny, write_sides

import dragoman
from dragoman.cli.app import main
from dragoman.core.files import atomic_folder

SHARED = Path(__file__).resolve().parents[2] / "shared"
# The two processes begin on different engines, so that they do not both compile the same kernels.
# The longest files follow, so that none of them is left to end alone.
FIRST_FILES = [
    "test_phrase_system",
    "test_search",
    "test_pretrained",
    "test_training_data",
    "test_hybrid",
    "test_cluster",
    "test_manual",
    "test_matmul",
    "test_directions",
    "test_cli",
]


def pytest_configure(config):
    """Give each process that runs tests cores of its own, or their threads would mostly wait for each other."""
    worker = getattr(config, "workerinput", None)
    if worker and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        index = int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[index :: worker["workercount"]] or cores)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and leave the files without any for last, where they fill a process's idle time."""
    for item in items:
        if is_slow(item):
            item.add_marker("slow")
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    ranks = {name: rank for rank, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: (ranks.get(item.path.stem, len(ranks)), item.path not in slow_files))


def pytest_collection_finish():
    """Spare the garbage collector the imported libraries, whose objects it would otherwise visit again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def environment_apart(tmp_path_factory):
    """Keep the tests' receipts and packed weights out of the user's own folders, and training away from the hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("DRAGOMAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DRAGOMAN_INIT", "none")
        yield


@pytest.fixture
def shared():
    """Give a function that finds real corpora and other tools' output, which are kept beside the repository."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
        return SHARED / name

    return find


@pytest.fixture
def corpus(tmp_path):
    """Give the prefix of a small corpus of the toy language."""
    return write_sides(tmp_path / "train", make_pairs(200))


def digest_of_training():
    """Digest all that a toy model depends on: the package, the toy's recipes, and the installed libraries."""
    digest = hashlib.sha256(sys.version.encode())
    sources = sorted(Path(dragoman.__file__).parent.rglob("*.py"))
    for path in [*sources, TESTS / "toy.py", TESTS / "conftest.py"]:
        digest.update(path.read_bytes())
    for requirement in importlib.metadata.requires("dragoman"):
        if "extra ==" not in requirement:
            library = re.match(r"[\w.-]+", requirement)[0]
            digest.update(importlib.metadata.version(library).encode())
    return digest.hexdigest()


@pytest.fixture(scope="session")
def trained_once(pytestconfig, tmp_path_factory):
    """Give a function that copies a toy model, which the first process to need it trains.

    The models stay in pytest's cache until anything that they depend on changes. Those in a folder that
    DRAGOMAN_TEST_MODELS names stay whatever changes, which suits work that does not touch training.
    """
    private = tmp_path_factory.getbasetemp()
    chosen_store = os.environ.get("DRAGOMAN_TEST_MODELS")
    if chosen_store:
        store = Path(chosen_store)
        store.mkdir(exist_ok=True)
    elif hasattr(pytestconfig, "cache"):
        store = pytestconfig.cache.mkdir("toy-models")
    else:
        store = private.parent if "PYTEST_XDIST_WORKER" in os.environ else private
    digest = digest_of_training()

    def copy_model(name, pair_count, train):
        folder = store / name
        with FileLock(store / f"{name}.lock"):
            if not chosen_store and folder.exists() and not (folder / digest).exists():
                shutil.rmtree(folder)
            if not folder.exists():
                with atomic_folder(folder) as unfinished:
                    train(write_sides(unfinished / "train", make_pairs(pair_count)), unfinished / "model")
                    (unfinished / digest).touch()
            return shutil.copytree(folder, private / f"{name}-copy") / "model"

    return copy_model


@pytest.fixture(scope="session")
def model(trained_once):
    """Give the folder of a Transformer that has learnt the toy language."""
    settings = {"width": 64, "feed_forward": 64, "decoder_layers": 2, "batch_tokens": 600, "dropout": 0}
    settings |= {"token_dropout": 0, "subword_dropout": 0, "precision": "fp32"}
    return trained_once("learnt", 8000, functools.partial(train_tiny, settings=settings, steps=600))


@pytest.fixture(scope="session")
def translator(model):
    return dragoman.load(model)


@pytest.fixture(scope="session")
def phrase_model(trained_once):
    """Give the folder of a phrase-based model of the toy language."""
    return trained_once("phrases", 3000, train_phrases)


@pytest.fixture(scope="session")
def phrase_translator(phrase_model):
    return dragoman.load(phrase_model)


@pytest.fixture(scope="session")
def hybrid_model(trained_once, model):
    """Give the folder of a hybrid: phrases, with recurrent and Transformer features."""
    settings = {"feature_width": 12, "tuning_nbest": 10, "tuning_rounds": 2, "restarts": 0, "forward_model": str(model)}
    settings |= {"rnn": "decoder", "forward": "nbest", "pooled": 3, "rescored": 5}
    train = functools.partial(dragoman.train, source="en", target="de", arch="hybrid", settings=settings, steps=3)
    return trained_once("hybrid", 3000, lambda corpus, output: train(corpus, output=output))


@pytest.fixture(scope="session")
def guided_model(trained_once, model):
    """Give the folder of the toy Transformer, guided by the phrases and the memory of further pairs."""
    settings = {"tuning_nbest": 10, "restarts": 0, "learning_rate": 1e-5, "embedding_learning_rate": 1e-5}
    train = functools.partial(dragoman.train, source="en", target="de", init=model, settings=settings, steps=2)
    return trained_once("guided", 1500, lambda corpus, output: train(corpus, output=output))


@pytest.fixture(scope="session", params=["model", "phrase_model", "hybrid_model", "guided_model"])
def any_model(request):
    """Give the folder of each engine's model of the toy language."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def any_translator(any_model):
    return dragoman.load(any_model)


@pytest.fixture(scope="session")
def weak_translator(tmp_path_factory):
    """Give a Transformer that has only begun to learn, and so makes mistakes."""
    folder = tmp_path_factory.mktemp("weak")
    return train_tiny(write_sides(folder / "train", make_pairs(2000)), folder / "model", steps=25)


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Give a function from a kind in `tiny_pretrained.KINDS` to the folder of a tiny, random model."""
    from tiny_pretrained import save_tiny

    return functools.cache(lambda kind: save_tiny(kind, tmp_path_factory.mktemp("pretrained") / kind))


@pytest.fixture
def hub(pretrained, tmp_path, monkeypatch):
    """Give a mock of Hugging Face that serves a tiny Marian model, and work in an empty folder."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    served = shutil.copytree(pretrained("marian"), tmp_path / "served")
    with serve_hub(served, tmp_path / "cache", monkeypatch) as server:
        yield server


@pytest.fixture
def through(tmp_path):
    """Give a function that translates a document with a name and a content, and returns the new content."""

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
    """The exit status of a command, and what it wrote to standard output and standard error."""

    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd):
    """Give a function that runs the command line in this process, which saves importing torch each time."""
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
