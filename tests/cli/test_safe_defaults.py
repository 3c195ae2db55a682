"""No command gives a weaker system than the one that was named, or harms the process that it runs in."""

import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from toy import TINY, make_pairs, reference, write_sides

import dragoman
from dragoman.engines.hybrid import training
from dragoman.runtime.machine import Machine


def accuracy(translator):
    sources, references = zip(*make_pairs(40, seed=5), strict=True)
    return np.mean(np.equal(translator.translate(sources), references))


@pytest.fixture(scope="module")
def weak_network_hybrid(tmp_path_factory):
    """Its phrases translate well, and its Transformer of one step cannot."""
    folder = tmp_path_factory.mktemp("weak-network")
    settings = TINY | {"forward": "nbest", "pooled": 2, "rescored": 3, "restarts": 0, "tuning_nbest": 3}
    corpus = write_sides(folder / "train", make_pairs(600))
    dragoman.train(corpus, source="en", target="de", output=folder / "model", arch="phrase", settings=settings, steps=1)
    assert accuracy(dragoman.load(folder / "model/forward")) < 0.1
    return folder / "model"


def test_fine_tuning_a_hybrid_keeps_its_quality(weak_network_hybrid, cli, tmp_path):
    parent = shutil.copytree(weak_network_hybrid, tmp_path / "parent")
    corpus = write_sides(tmp_path / "new", make_pairs(100, seed=3))
    dev = write_sides(tmp_path / "dev", make_pairs(60, seed=4))
    command = "train", corpus, "--dev", dev, "--from=en", "--to=de", "--init", parent, "-o", tmp_path / "tuned"
    assert cli(*command, "--steps=2").status == 0
    assert accuracy(dragoman.load(tmp_path / "tuned")) >= 0.9
    weights = [(folder / "forward/weights.safetensors").read_bytes() for folder in (parent, tmp_path / "tuned")]
    assert weights[0] != weights[1]
    shutil.rmtree(parent)
    assert "already complete" in cli(*command, "--steps=2").err
    assert "Resuming from step 2" in cli(*command, "--steps=3").err
    assert json.loads(cli("info", tmp_path / "tuned", "--json").out)["architecture"] == "hybrid"


@pytest.mark.parametrize(("form", "part"), [("ctranslate2", "forward"), ("moses", "phrases")])
def test_a_part_of_a_hybrid_is_exported_only_by_name(weak_network_hybrid, cli, tmp_path, form, part):
    model = shutil.copytree(weak_network_hybrid, tmp_path / "model")
    outcome = cli("export", model, "--format", form)
    assert outcome.status == 2 and str(model / part) in outcome.err.replace("\n", "")
    assert cli("export", model / part, "--format", form).status == 0
    assert (tmp_path / f"model-{part}-{form}").is_dir()


def test_options_for_its_network_leave_a_hybrid_whole(weak_network_hybrid):
    assert accuracy(dragoman.load(weak_network_hybrid, length_penalty=0.5)) >= 0.9
    assert accuracy(dragoman.load(weak_network_hybrid, with_models=[weak_network_hybrid])) >= 0.9


def test_a_networks_setting_does_not_turn_the_hybrid_off(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("dragoman.workflows.auto._MIN_SECONDS_FOR_BOTH", 0)
    settings = TINY | {"beam": 9}
    output = tmp_path / "model"
    assert (
        accuracy(dragoman.train(corpus, source="en", target="de", output=output, settings=settings, minutes=0.02)) > 0.7
    )
    beams = [
        json.loads(cli("info", output / part, "--json").out)["settings"]["beam"] for part in ("forward", "phrases")
    ]
    assert beams == [9, 120]


def test_the_features_of_a_hybrid_are_planned_by_the_cpu_beside_a_gpu(corpus, tmp_path, monkeypatch):
    class PlannedError(Exception):
        pass

    def note_machine(settings, data, budget, machine, **options):
        raise PlannedError(machine.device.type)

    monkeypatch.setattr(training, "choose_features", note_machine)
    monkeypatch.setattr(training, "measure_machine", lambda *_: Machine(torch.device("cuda"), 1, "bf16", 1e13))
    with pytest.raises(PlannedError, match="cpu"):
        dragoman.train(corpus, source="en", target="de", output=tmp_path / "model", arch="hybrid")


def test_an_over_long_candidate_gets_the_worst_score(model, cli, tmp_path):
    source = "The shop is closed"
    endless = " ".join(["Qxzjkvw"] * 250)
    (tmp_path / "source").write_text(f"{source}\n")
    (tmp_path / "lists").write_text(f"0 ||| {endless} |||  ||| 0\n0 ||| {reference(source)} |||  ||| 0\n")
    lines = cli("rescore", model, tmp_path / "source", tmp_path / "lists", "--nbest=2").out.splitlines()
    scores = {line.split(" ||| ")[1]: float(line.split("Forward0= ")[1].split()[0]) for line in lines}
    assert scores[endless] < -1000 < scores[reference(source)]


HOST = """
import ctypes, os, pathlib, sys
import dragoman

class Statistics(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena ordblks smblks hblks hblkhd a b c d e".split()]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Statistics
libc.mallopt(-3, 1 << 17)  # the host wants large blocks to be mapped
translator = dragoman.load(sys.argv[1])
mapped = libc.mallinfo2().hblks
blocks = [bytearray(24 << 20) for _ in range(4)]
print(libc.mallinfo2().hblks > mapped, "LRU_CACHE_CAPACITY" in os.environ, flush=True)
for path in pathlib.Path(sys.argv[1]).rglob("*.safetensors"):
    path.write_bytes(b"")  # as copying another model over it begins
print(*translator.translate(["The door is open."]))
"""


@pytest.fixture(scope="module")
def host_output(hybrid_model, tmp_path_factory):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    model = shutil.copytree(hybrid_model, tmp_path_factory.mktemp("host") / "model")
    command = ["env", "-u", "LRU_CACHE_CAPACITY", sys.executable, "-c", HOST, model]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


def test_loading_a_network_leaves_the_hosts_allocator_alone(host_output):
    assert host_output[0] == "True False"


def test_a_loaded_model_outlives_its_files_being_overwritten(host_output):
    assert host_output[1:] == [reference("The door is open.")]
