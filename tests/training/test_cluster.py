"""Data-parallel training and back-translation in a process group of two, on loopback under torchrun."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from toy import TINY, lines_of, make_pairs, train_tiny, write_sides

import dragoman

# AdamW's first moment is the gradient itself. In three parts, the workers' shares of the tokens differ.
SETTINGS = TINY | {"micro_batches": 3, "precision": "fp32", "optimizer": "adamw", "dropout": 0.1}
STEPS = 30

# torchrun forks its workers from this, so that torch and dragoman are imported once rather than at each start.
LAUNCHER = """
import torch.distributed.run
import dragoman.api.training, dragoman.cli.app, dragoman.engines.neural.training, dragoman.stages.backtranslation

torch.distributed.run.main()
"""

WORKER = """
import atexit, json, os, signal, sys
from pathlib import Path
import dragoman
from dragoman.cli.app import app
from dragoman.translators.memory import WithMemory
from dragoman.training.steps import Replica

atexit._clear()  # those of the launcher
folder = Path(sys.argv[1])
settings = json.loads(sys.argv[2])
steps = int(sys.argv[3])
model = sys.argv[4]
rank = int(os.environ["RANK"])
attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
forward_backward = Replica.forward_backward
translate = WithMemory.translate

def note(**facts):
    with open(folder / f"notes{rank}", "a") as notes:
        print(json.dumps({"attempt": attempt, **facts}), file=notes)

def noted_step(self, shard):
    if (attempt, rank, shard.step) in ((0, 1, 9), (1, 0, 19)):
        os.kill(os.getpid(), signal.SIGKILL)
    note(step=shard.step, batches=len(shard.micro_batches))
    return forward_backward(self, shard)

def noted_translation(self, texts, **options):
    texts = list(texts)
    note(lines=len(texts))
    return translate(self, texts, **options)

Replica.forward_backward = noted_step
WithMemory.translate = noted_translation
if rank:  # as on a machine that has none of the files
    os.chdir(folder / "elsewhere")
options = {"source": "en", "target": "de", "settings": settings, "threads": 1, "device": "cpu"}
dragoman.train("train", output="one-step", steps=1, **options)
dragoman.train("train", output="killed", steps=steps, **options | {"settings": settings | {"checkpoint_seconds": 0}})
try:
    app(["backtranslate", model, "train.en", "-o", "made", "--device=cpu", "--precision=fp32"])
finally:
    atexit._run_exitfuncs()  # as the interpreter would, if this process were not a fork
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    """Rank 1 is killed in step 9 and rank 0 in step 19, and torchrun starts both again each time."""
    folder = tmp_path_factory.mktemp("group")
    write_sides(folder / "train", make_pairs(300))
    (folder / "elsewhere").mkdir()
    (folder / "model").symlink_to(model)
    (folder / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-c", LAUNCHER, "--start-method=fork", "--run-path", "--nproc-per-node=2", "--max-restarts=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*torchrun, *address, "worker.py", folder, json.dumps(SETTINGS), STEPS, "model"]
    environment = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "OMP_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, *map(str, command)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    return folder


def notes(folder, rank, kind):
    return [note for note in map(json.loads, lines_of(folder / f"notes{rank}")) if kind in note]


def test_two_workers_take_the_step_of_one_process_on_the_joined_batch(folder):
    train_tiny(folder / "train", folder / "alone", SETTINGS, steps=1, threads=1)
    alone, together = (load_file(folder / name / "checkpoint.safetensors") for name in ("alone", "one-step"))
    assert [notes(folder, rank, "step")[0]["batches"] for rank in (0, 1)] == [2, 1]
    assert alone["mean.embedding.weight"].abs().max() > 1e-4
    for name in alone:
        is_moment = name.startswith(("mean", "square"))
        torch.testing.assert_close(together[name], alone[name], rtol=1e-4, atol=1e-8 if is_moment else 1e-4)


def test_a_killed_worker_costs_no_step_that_was_checkpointed(folder):
    _, *taken = ((note["attempt"], note["step"]) for note in notes(folder, 0, "step"))
    steps_by_attempt = (range(10), range(9, 19), range(19, STEPS))
    assert taken == [(attempt, step) for attempt, steps in enumerate(steps_by_attempt) for step in steps]
    train_tiny(folder / "train", folder / "straight", SETTINGS, steps=STEPS, threads=1)
    straight, killed = (load_file(folder / name / "weights.safetensors") for name in ("straight", "killed"))
    torch.testing.assert_close(killed, straight, rtol=0, atol=2e-3)


def test_back_translation_is_shared_out_and_only_rank_0_writes(folder, model):
    english = lines_of(folder / "made.en")
    assert lines_of(folder / "made.de") == dragoman.load(model, precision="fp32").translate(english)
    assert sum(note["lines"] for note in notes(folder, 1, "lines")) == len(english) // 2 > 100
    assert not list((folder / "elsewhere").iterdir())
