"""Fetching a pretrained model by its name, from a mock of Hugging Face on the loopback interface."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file

import dragoman
from dragoman import DragomanError
from dragoman.engines.neural.pretrained.conversion import open_family

NAME = "someone/tiny-translator"


def count_weights(name):
    return len(open_family(Path(name)).repository.read_weights())


@pytest.mark.parametrize("outage", ["offline mode", "no network"])
def test_a_cached_repository_with_only_pickled_weights_loads_offline(hub, monkeypatch, outage):
    weights = load_file(hub.folder / "model.safetensors")
    torch.save(weights, hub.folder / "pytorch_model.bin")
    for name in ("config.json", "pytorch_model.bin", "source.spm", "target.spm", "vocab.json"):
        hf_hub_download(NAME, name)
    if outage == "offline mode":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        hub.shutdown()
        hub.socket.shutdown(2)  # still bound, so that the port is ours, but refusing every connection
    assert count_weights(NAME) == len(weights)


@pytest.mark.parametrize(("method", "times"), [("HEAD", 1), ("HEAD", 3), ("GET", 1)])
def test_a_rate_limit_is_waited_out(hub, method, times):
    hub.limited = [(method, name) for name in ("config.json", "tokenizer_config.json", "model.safetensors")] * times
    assert count_weights(NAME) and not hub.limited
    assert open_family(Path(NAME)).directions()


def test_a_lasting_rate_limit_is_an_error_even_for_an_optional_file(hub):
    hub.limited = [("HEAD", "tokenizer_config.json")] * 50
    with pytest.raises(DragomanError, match=r"tokenizer_config\.json cannot be downloaded.*429"):
        count_weights(NAME)


@pytest.mark.parametrize("name", ["models/en-de", "modles/best", "out/opus-mt-en-de", "custmers/acme", "acme/de-fr"])
def test_a_mistyped_folder_is_named_and_never_looked_up(hub, name):
    Path("customers").mkdir()
    with pytest.raises(DragomanError, match=f"^{name} is not a folder.*hf:{name}"):
        dragoman.load(name)
    assert not hub.requests


@pytest.mark.parametrize("name", ["google-t5/t5-small", "Helsinki-NLP/opus-mt-en-de", NAME, "hf:models/en-de"])
def test_a_name_on_the_hub_is_fetched_once(hub, name):
    for folder in ("google", "helsinki", "models"):
        Path(folder).mkdir()
    assert count_weights(name)
    hub.requests.clear()
    assert count_weights(name) and not hub.requests
