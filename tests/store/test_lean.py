"""The lean export, and the compressed arrays that it is made of."""

import json
import shutil

import numpy as np
import pytest
from toy import STORED_MODELS, make_pairs

import dragoman
from dragoman import DragomanError
from dragoman.core.arrays import load_arrays, map_arrays, read_metadata, save_compressed
from dragoman.store import lean

SOURCES = [source for source, _ in make_pairs(20, seed=7)]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("read", [load_arrays, map_arrays])
def test_compression_loses_nothing_and_quantising_at_most_half_a_step(tmp_path, read):
    rng = np.random.default_rng(0)
    arrays = {
        f"{dtype.__name__} {shape}": (rng.normal(size=shape) * 50).astype(dtype)
        for dtype in (np.float64, np.float32, np.int64, np.int32, np.int16)
        for shape in [(0,), (1,), (0, 4), (300, 4), (3, 70), (2, 3, 4), (5, 0)]
    }
    arrays["rising"] = np.cumsum(rng.integers(9, size=(5000, 2)), axis=0)
    arrays["slots"] = np.array([[-1, -1], [3, -1], [-1, -1]], np.int32)
    weights = rng.normal(size=(20, 30)).astype(np.float32) * np.arange(20, dtype=np.float32)[:, None]
    save_compressed(tmp_path / "a", arrays | {"weights": weights}, {"notes": "kept"}, quantised=["weights"])
    loaded = read(tmp_path / "a")
    assert (abs(loaded.pop("weights") - weights) <= abs(weights).max(axis=1, keepdims=True) / 253).all()
    assert {name: (array.dtype, array.shape, array.tobytes()) for name, array in loaded.items()} == {
        name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()
    }
    assert read_metadata(tmp_path / "a")["notes"] == "kept"


@pytest.mark.parametrize("engine", ["model", "phrase_model", "hybrid_model"])
def test_a_small_lean_model_is_smaller_and_translates_the_same(request, tmp_path, engine):
    folder = request.getfixturevalue(engine)
    copy = dragoman.export(folder, "lean", tmp_path / "lean")
    assert dragoman.load(copy).nbest(SOURCES, 2) == dragoman.load(folder).nbest(SOURCES, 2)
    assert size_of(copy) < 0.7 * size_of(folder)
    assert not {"checkpoint.safetensors", "log.jsonl", "corpus.safetensors"} & {path.name for path in copy.rglob("*")}
    assert dragoman.describe(copy)["architecture"] == dragoman.describe(folder)["architecture"]


@pytest.mark.parametrize("engine", ["model", "phrase_model"])
def test_quantising_shrinks_a_model_and_hardly_moves_its_scores(request, tmp_path, monkeypatch, engine):
    monkeypatch.setattr(lean, "_MIN_VALUES_TO_QUANTISE", 0)
    monkeypatch.setattr(lean, "_MIN_ARRAY_SIZE", 100)
    folder = request.getfixturevalue(engine)
    whole, rounded = (dragoman.export(folder, "lean", tmp_path / str(flag), quantise=flag) for flag in (False, True))
    assert size_of(rounded) < 0.95 * size_of(whole)
    expected, found = ([best for best, *_ in dragoman.load(path).nbest(SOURCES, 1)] for path in (whole, rounded))
    assert [best.score for best in found] == pytest.approx([best.score for best in expected], rel=0.05, abs=0.05)


def test_pairs_go_along_unless_they_are_left_out(phrase_model, tmp_path):
    folder = shutil.copytree(phrase_model, tmp_path / "model")
    dragoman.load(folder).learn([("The red car.", "Geheimer Flitzer.")])
    assert dragoman.load(dragoman.export(folder, "lean")).translate(["The red car."]) == ["Geheimer Flitzer."]
    bare = dragoman.export(folder, "lean", tmp_path / "bare", memory=False)
    assert not {"stored_pairs", "learnt_pairs"} & set(dragoman.describe(bare))
    assert dragoman.load(bare).translate(["The red car."]) == ["Das rot Auto."]
    with pytest.raises(DragomanError, match="bare"):
        dragoman.export(folder, "lean", bare)


def test_damage_to_a_compressed_file_is_named(phrase_model, tmp_path):
    path = dragoman.export(phrase_model, "lean", tmp_path / "lean") / "phrases.safetensors"
    content = path.read_bytes()
    path.write_bytes(content[:-2000] + bytes(2000))
    with pytest.raises(DragomanError, match=path.name):
        dragoman.load(path.parent)


def test_lean_models_of_format_10_open():
    """They were written by the first code to have the format, and are never to be regenerated."""
    expected = json.loads((STORED_MODELS / "format-10" / "expected.json").read_text())
    for name, translations in expected.items():
        assert dragoman.load(STORED_MODELS / "format-10" / name).translate(translations) == list(translations.values())
