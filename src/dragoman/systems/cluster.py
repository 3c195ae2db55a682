"""The same command under `torchrun`: the first process runs it, and the others do the jobs that it hands them."""

import atexit
import io
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dragoman.core.errors import DragomanError
from dragoman.systems.folder import DROPPED, ENCODED, SYNTHETIC
from dragoman.systems.hardware import Hardware

if TYPE_CHECKING:
    from dragoman.training.team import Team

_NOT_FOR_TRANSLATING = {SYNTHETIC, ENCODED, DROPPED, "checkpoint.safetensors", "corpus.safetensors"}

_teams: list["Team"] = []
"""The one that this process leads, for as long as it is of use."""


def join(hardware: Hardware) -> Hardware:
    """Only the leader returns, with the device that is its own. The others serve it until its process ends."""
    if os.environ.get("WORLD_SIZE", "1") == "1" or not os.environ.keys() >= {"RANK", "MASTER_ADDR", "MASTER_PORT"}:
        return hardware

    import torch.distributed

    from dragoman.nn.hardware import choose_device
    from dragoman.training.team import LEADER, Team

    hardware.prepare()
    device = choose_device(hardware.device)
    if device.type == "cuda" and device.index is None:
        hardware = hardware._replace(device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    if not torch.distributed.is_initialized():
        team = Team(choose_device(hardware.device))
        if team.rank != LEADER:
            _serve(team, hardware)
            raise SystemExit(0)
        _teams.append(team)
        atexit.register(_dismiss)
    return hardware


def count_processes() -> int:
    return _teams[0].size if _teams else 1


@contextmanager
def engage(kind: Literal["fit", "translate"], job: bytes) -> Iterator["Team | None"]:
    """The followers, if there are any, are at the `job` for as long as this lasts."""
    if not _teams:
        yield None
        return
    # After an error the followers may be waiting for anything, so the team is not put back. They stop when we do.
    (team := _teams.pop()).send_to_all(kind.encode() + b" " + job)
    yield team
    team.send_to_all(b"")
    _teams.append(team)


def send_folder(team: "Team", folder: Path | None) -> None:
    """The machines need not share a disk."""
    packed = io.BytesIO()
    if folder:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            archive.add(folder.resolve(), ".", filter=lambda entry: entry if _is_needed(entry.name) else None)
    team.send_to_all(packed.getvalue())


@contextmanager
def receive_folder(team: "Team") -> Iterator[Path | None]:
    with tempfile.TemporaryDirectory() as name:
        if content := team.receive():
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                archive.extractall(name, filter="data")
        yield Path(name) if content else None


def _is_needed(name: str) -> bool:
    return Path(name).name not in _NOT_FOR_TRANSLATING


def _serve(team: "Team", hardware: Hardware) -> None:
    from dragoman.systems import neural_training
    from dragoman.systems.synthetic import backtranslation

    while content := team.receive():
        kind, _, job = content.partition(b" ")
        (neural_training if kind == b"fit" else backtranslation).follow(team, job, hardware)
    team.disband()


def _dismiss() -> None:
    with suppress(DragomanError):
        for team in _teams:
            team.send_to_all(b"")
            team.disband()
