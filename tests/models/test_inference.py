"""A network in torch steps as it does for whole sequences, on the route for GPUs too. Shortlists are learnt."""

import numpy as np
import pytest
from devices import on_each_device
from random_networks import NETWORKS, TOKENS, assert_steps_equal_forcing, make_network, make_sources
from torch.fx.experimental.proxy_tensor import make_fx

from dragoman import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS
from dragoman.models.inference import convert_to_bf16, convert_to_precision
from dragoman.models.shortlist import Shortlist
from dragoman.nn import static_beams


def test_the_kv_cache_may_outgrow_its_capacity():
    assert_steps_equal_forcing("t5", make_network("t5"), 1e-4, steps=70)


@pytest.mark.parametrize("kind", NETWORKS)
@on_each_device
def test_the_route_for_gpus_equals_forcing(kind, device):
    assert_steps_equal_forcing(kind, make_network(kind).to(device), 1e-3, steps=40)
    assert_steps_equal_forcing(kind, convert_to_bf16(make_network(kind).to(device)), 0.2)


@pytest.mark.parametrize("kind", ["ours", "t5"])
def test_a_captured_step_holds_no_stale_value(kind, monkeypatch):
    """A traced graph fixes Python's numbers and the tensors' identities, just as a CUDA graph does."""
    captured = []

    def trace(step, device):
        captured.append(step)
        return make_fx(lambda: step())()

    monkeypatch.setattr(static_beams, "can_capture", lambda device: True)
    monkeypatch.setattr(static_beams, "capture", trace)
    assert_steps_equal_forcing(kind, make_network(kind), 1e-4, steps=36)
    assert len(captured) == 3  # for three hypotheses, for two, and for a larger KV cache


def test_int8_is_refused_on_a_gpu():
    with pytest.raises(DragomanError, match="int8 is for CPUs"):
        convert_to_precision(make_network("ours").to("meta"), "int8")


def test_a_sentence_gets_the_uncommon_tokens_with_the_most_votes():
    rng = np.random.default_rng(0)
    candidates = rng.integers(TOKENS, size=(TOKENS, 64))
    chances = rng.random((TOKENS, 64), np.float32) * (np.arange(64) < 4)
    shortlist = Shortlist(rng.permutation(TOKENS), np.array([9, 17]), candidates, chances)
    sources = make_sources(20)
    for source, selected in zip(sources, shortlist.select_candidates(sources), strict=True):
        votes = np.bincount(candidates[source].ravel(), chances[source].ravel(), TOKENS)
        assert set(selected) == set(sorted(shortlist.by_frequency[9:], key=lambda token: -votes[token])[:17])


def test_a_shortlist_learns_a_dictionary_and_is_refused_where_there_is_none():
    rng = np.random.default_rng(0)
    tokens = 2000
    words = rng.integers(SPECIALS, tokens, (6000, 5))
    sources = Ragged.from_rows(words)
    unrelated = Ragged.from_rows(rng.permutation(words))
    translations = Ragged.from_rows(SPECIALS + rng.permutation(tokens - SPECIALS)[words - SPECIALS])

    def learn(targets):
        training, held_out = ((sources.take(rows), targets.take(rows)) for rows in np.split(np.arange(6000), [5800]))
        return Shortlist.learn(training, held_out, (tokens, tokens), always=SPECIALS), held_out

    shortlist, held_out = learn(translations)
    shortlist.check(tokens, tokens)
    assert shortlist.coverage(*held_out) > 0.99
    assert shortlist.sizes.sum() < 0.15 * tokens
    assert set(range(SPECIALS)) <= set(shortlist.common)
    assert learn(unrelated)[0] is None
