"""The settings that are chosen, overriding them, and the schedule."""

import json
import time

import pytest
import torch
from toy import make_pairs, train_tiny

from dragoman import DragomanError
from dragoman.core.budget import Budget
from dragoman.engines.hybrid.settings import HybridSettings
from dragoman.engines.lm.settings import LanguageModelSettings
from dragoman.engines.neural.recipe import choose_settings
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.runtime.machine import Machine
from dragoman.runtime.overrides import Overrides
from dragoman.training.schedule import Schedule, TrainerState
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import Validation

MACHINE = Machine(torch.device("cpu"), threads=2, precision="fp32", speed=1e11)


def choose(pairs, minutes, **overrides):
    return choose_settings(make_pairs(100) * (pairs // 100), Budget(minutes * 60), MACHINE, overrides)[0]


def test_more_time_and_data_give_a_larger_model_and_more_epochs_more_dropout():
    assert choose(10**6, 600).width > choose(10**6, 5).width
    assert choose(10**6, 600).width > choose(3000, 600).width
    assert choose(10**6, 10).merges > choose(3000, 10).merges
    assert choose(3000, 10).dropout > choose(10**6, 10).dropout
    assert (choose(10**6, 600).shortlist, choose(3000, 10).shortlist) == (True, False)


def test_what_follows_from_an_override_follows_it():
    settings = choose(3000, 10, width=256, dropout=0.05)
    assert (settings.width, settings.heads, settings.dropout) == (256, 8, 0.05)
    with pytest.raises(DragomanError, match="must divide"):
        choose(3000, 10, heads=5)


@pytest.mark.parametrize(("typed", "meant"), [("dropuot", "dropout"), ("lr", "learning_rate"), ("Width", "width")])
def test_a_misspelt_setting_is_refused_with_the_nearest_name(typed, meant):
    with pytest.raises(DragomanError, match=f"Did you mean `{meant}`"):
        Overrides({typed: "1"}).parse(NeuralSettings)


def test_flags_override_the_file_and_both_reach_the_model(corpus, tmp_path):
    (tmp_path / "c.toml").write_text("dropout = 0.25\nwidth = 96\n")
    train_tiny(corpus, tmp_path / "m", config=tmp_path / "c.toml")
    settings = json.loads((tmp_path / "m" / "model.json").read_text())["settings"]
    assert (settings["dropout"], settings["width"]) == (0.25, 32)


def test_the_manual_lists_every_setting(request):
    manual = (request.config.rootpath / "docs" / "settings.md").read_text(encoding="utf-8")
    names = NeuralSettings.model_fields | HybridSettings.model_fields | LanguageModelSettings.model_fields
    assert [name for name in names if f"| `{name}` |" not in manual] == []


def test_a_timed_schedule_rises_falls_and_ends_on_time(monkeypatch):
    now = 10.0  # spent on preparing the text
    monkeypatch.setattr(time, "monotonic", lambda: now)
    schedule = Schedule(Budget(110, started=0), TrainerState(step=0), TrainingSettings(warmup=0.1), epoch_steps=10)
    seen = []
    for now in (15, 20, 65, 110):  # noqa: B007
        seen += [schedule.lr_scale(), schedule.seconds_left()]
    assert seen == pytest.approx([0.5, 95, 1, 90, 0.5, 45, 0, 0])


def test_with_no_budget_training_cools_down_once_validation_stops_gaining():
    state = TrainerState()
    schedule = Schedule(Budget(), state, TrainingSettings(patience=2), epoch_steps=100)
    rates = []
    while not schedule.finished():
        if schedule.validation_due():
            schedule.record(Validation(loss=max(5 - state.step / 100, 2), accuracy=0.5, labels=100))
        rates.append(schedule.lr_scale())
        state.step += 1
    assert state.converged_step == 500
    assert rates[499] == 1 > rates[550] > rates[-1] > 0


@pytest.mark.parametrize("seconds", [None, 1e6])
def test_a_run_with_time_to_spare_is_scheduled_by_its_epochs(seconds):
    state = TrainerState()
    schedule = Schedule(Budget(seconds), state, TrainingSettings(max_epochs=2, warmup=0.1), epoch_steps=25, slices=2)
    rates = []
    while not schedule.finished():
        rates.append(schedule.lr_scale())
        state.step += 1
    assert len(rates) == 100
    assert [rates[5], rates[10], rates[55]] == pytest.approx([0.5, 1, 0.5])
