"""Training and translating on a GPU, from end to end."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from toy import TINY_FLAGS, make_pairs, train_tiny, write_sides

import dragoman

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SOURCES, REFERENCES = zip(*make_pairs(60, seed=5), strict=True)
SETTINGS = {"width": 64, "decoder_layers": 2, "batch_tokens": 600, "dropout": 0, "token_dropout": 0}


@pytest.fixture(scope="module", params=["transformer", "rnn", "dynconv"])
def trained_on_gpu(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    corpus = write_sides(folder / "train", make_pairs(8000))
    settings = SETTINGS | {"encoder_layers": 1}
    for steps in (200, 600):  # the second run resumes the first
        options = {"arch": request.param, "settings": settings, "steps": steps, "device": "cuda"}
        dragoman.train(corpus, source="en", target="de", output=folder / "model", **options)
    return folder / "model"


def test_a_network_learns_on_a_gpu_and_translates_there_as_on_a_cpu(trained_on_gpu):
    on_cpu, on_gpu = (dragoman.load(trained_on_gpu, device=device, precision="fp32") for device in ("cpu", "cuda"))
    translations = on_gpu.translate(SOURCES)
    assert translations == on_cpu.translate(SOURCES)
    assert np.mean(np.equal(translations, REFERENCES)) > 0.6
    assert on_gpu.score(SOURCES, REFERENCES) == pytest.approx(on_cpu.score(SOURCES, REFERENCES), abs=0.02)
    in_bf16 = dragoman.load(trained_on_gpu, device="cuda").translate(SOURCES)
    assert np.mean(np.equal(in_bf16, translations)) > 0.9


@pytest.mark.parametrize("search", ["sample", "exact", "glossary", "ensemble", "details"])
def test_every_search_gives_on_a_gpu_what_it_gives_on_a_cpu(trained_on_gpu, tmp_path, search):
    (tmp_path / "terms.csv").write_text("en,de\nred,blau\n")
    options = {
        "sample": {"search": dragoman.Sampling(top_k=1)},
        "exact": {"search": dragoman.Exact(nodes=50)},
        "glossary": {"glossary": tmp_path / "terms.csv"},
        "ensemble": {"with_models": [trained_on_gpu]},
        "details": {},
    }[search]

    def translate(device):
        translator = dragoman.load(trained_on_gpu, device=device, precision="fp32", **options)
        lists = translator.nbest(["The red car.", *SOURCES[:5]], 1, details=search == "details")
        return [(best.text, best.alignment) for (best,) in lists]

    assert translate("cuda") == translate("cpu")


@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_a_pretrained_model_scores_alike_and_is_fine_tuned_on_a_gpu(pretrained, corpus, tmp_path, kind):
    options = {"source": "en", "target": "de", "precision": "fp32"}
    on_cpu, on_gpu = (dragoman.load(pretrained(kind), device=device, **options) for device in ("cpu", "cuda"))
    pairs = SOURCES[:5], REFERENCES[:5]
    assert on_gpu.score(*pairs) == pytest.approx(on_cpu.score(*pairs), rel=1e-3)
    tuned = dragoman.train(corpus, source="en", target="de", output=tmp_path / "m", init=pretrained(kind), steps=30)
    assert sum(tuned.score(*pairs)) > sum(on_gpu.score(*pairs))


@pytest.mark.parametrize("arch", ["conv", "rnn", "transformer", "xl", "dynconv"])
def test_a_language_model_trains_on_a_gpu_and_scores_there_as_on_a_cpu(cli, corpus, tmp_path, arch):
    text = f"{corpus}.de"
    model = tmp_path / "lm"
    assert cli("lm", "train", text, "-o", model, "--arch", arch, "--steps=5", "--set=width=32").status == 0
    on_cpu, on_gpu = (cli("lm", "score", model, text, "--device", device).out.split() for device in ("cpu", "cuda"))
    assert list(map(float, on_gpu)) == pytest.approx(list(map(float, on_cpu)), rel=1e-2) and on_gpu
    assert len(cli("lm", "sample", model, "-n", 3, "--max-tokens=9").out.splitlines()) == 3


def test_a_hybrid_and_minimum_risk_train_their_networks_on_a_gpu(cli, tmp_path):
    corpus = write_sides(tmp_path / "train", make_pairs(1500))
    flags = corpus, "--from=en", "--to=de", "--steps=2"
    assert cli("train", *flags, *TINY_FLAGS, "--arch=hybrid", "-o", tmp_path / "hybrid").status == 0
    assert np.mean(np.equal(dragoman.load(tmp_path / "hybrid").translate(SOURCES), REFERENCES)) > 0.9
    init = tmp_path / "hybrid/forward"
    assert cli("train", *flags, "--init", init, "--set=risk_samples=2", "-o", tmp_path / "risk").status == 0


def test_attention_does_not_go_through_cudnn(corpus, tmp_path):
    with torch.profiler.profile() as profile:
        translator = train_tiny(corpus, tmp_path / "model", {"width": 64}, device="cuda")
        translator.translate(SOURCES[:2])
    names = [event.name for event in profile.events() if "attention" in event.name]
    assert names and not [name for name in names if "cudnn" in name]


ALL_REDUCE = """
import torch
from dragoman.training.process_group import ProcessGroup

group = ProcessGroup(torch.device("cuda:0"))
values = torch.ones(3, device="cuda:0")
group.all_reduce(values)
group.broadcast({"on a GPU": values, "on a CPU": torch.ones(1)})
print(values.sum().item())
group.destroy()
"""


def test_gradients_on_a_gpu_are_summed_by_nccl():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    group = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    outcome = subprocess.run([sys.executable, "-c", ALL_REDUCE], env=os.environ | group, capture_output=True, text=True)
    assert outcome.stdout.split()[-1:] == ["3.0"], outcome.stderr
