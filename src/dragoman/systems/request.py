"""From the arguments of `train` to a run that makes sense, and from that to a trained model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import write_lines
from dragoman.core.translator import Translator
from dragoman.formats.languages import Direction, closest
from dragoman.systems.data import list_dropped
from dragoman.systems.dispatch import Recipe
from dragoman.systems.folder import DROPPED, FIRST_WITHOUT_DUPLICATES, PHRASES, Run, claim, read_begun
from dragoman.systems.gathering import Named
from dragoman.systems.hardware import Hardware

_LABEL = re.compile(r"[^/\\\0]{1,64}")  # it becomes part of a file's name
_FOR_MONO = ("synthetic_rounds", "copy_mono")


def parse_directions(listed: str | Sequence[str]) -> list[Direction]:
    """A language goes by its first spelling."""
    texts = [text for one in ([listed] if isinstance(listed, str) else listed) for text in re.split("[,;]", one)]
    parsed, spellings = [Direction.parse(text) for text in texts if text.strip()], dict[str, str]()
    respelt = (Direction(*(spellings.setdefault(tag.casefold(), tag) for tag in vars(one).values())) for one in parsed)
    return list(dict.fromkeys(respelt))


def choose_directions(
    source: str | None, target: str | None, listed: str | Sequence[str], via: str | None, overrides: Mapping[str, Any]
) -> list[Direction]:
    """Those to train. The first is the one that the model translates unless it is told another."""
    directions = parse_directions(listed)
    if source is None or target is None:
        if source or target or via or not directions:
            raise DragomanError("Name the languages with both --from and --to, or with --directions.")
        return directions
    if source.casefold() == target.casefold():
        raise DragomanError("--from and --to must be different languages.")
    own = next((one for one in directions if _is(source, one.source) and _is(target, one.target)), None)
    if directions and own is None:
        raise DragomanError(f"--directions lacks {source}:{target}. Add it, or leave out --from and --to.")
    own = own or Direction(source, target)
    if via and via.casefold() in (source.casefold(), target.casefold()):
        raise DragomanError("--via must be a third language.")
    # Written in the target's script, the pivot shares its subwords, and its pairs with the source are worth learning.
    related = [Direction(own.source, via)] if via and overrides.get("transliteration", "none") != "none" else []
    return list(dict.fromkeys([own, *directions, *related]))


def check_sense(run: Run, named: Named, recipe: Recipe) -> None:
    """What cannot work is refused now, and not after the stages that come first."""
    given = run.overrides
    if given.get("units") == "words" and (run.directions or given.get("transliteration", "none") != "none"):
        raise DragomanError("Several directions, and transliteration, need subwords. Leave out units=words.")
    if given.get("risk_samples") and run.directions:
        raise DragomanError("`risk_samples` is for one direction. Leave out --directions.")
    if given.get("synthetic_search") == "sample" and given.get("synthetic_arch") == "phrase":
        raise DragomanError("Phrases cannot be sampled. Leave out synthetic_arch=phrase.")
    if not named.mono and (idle := [name for name in _FOR_MONO if name in given]):
        raise DragomanError(f"`{idle[0]}` needs text to work on. Add --mono.")
    if given.get("expansion") and not named.source_mono:
        raise DragomanError("`expansion` needs text in the source language. Add --source-mono.")
    expands = "expansion" in recipe.settings.model_fields and given.get("expansion", True)
    if named.source_mono and given.get("synthetic_rounds", 1) == 1 and not expands:
        raise DragomanError(
            "--source-mono is for expanding a phrase table, or for further rounds. Add --set synthetic_rounds=2."
        )
    if named.synthetic and not recipe.has_network:
        raise DragomanError("--synthetic is for networks. Give a phrase-based model those pairs as a corpus.")
    if (named.mono or named.synthetic) and run.directions and not named.unnamed:
        raise DragomanError("--mono and --synthetic are for one of the directions. Name it with --from and --to.")
    if (run.directions or run.via or named.mono) and not all(map(_LABEL.fullmatch, _languages(run))):
        raise DragomanError("A language's name must be fit for a file's. Use a code, such as pt-BR.")


def carry_out(folder: Path, run: Run, named: Named, recipe: Recipe, budget: Budget, hardware: Hardware) -> Translator:
    gathered = named.read(run)
    with claim(folder, recipe.architecture):
        settings, begun = recipe.settings(**run.overrides), read_begun(folder) if _holds_work(folder) else None
        if begun and begun.dragoman_format < FIRST_WITHOUT_DUPLICATES:
            settings = settings.model_copy(update={"keep_duplicates": True})
        data = gathered.prepare(run, settings)
        run = run.model_copy(update={"corpus": data.digest()})
        if begun:
            run.require_same(begun.run, folder)
            recipe.require_resumable(folder, budget)
        elif any(corpus.skipped for corpus in gathered.corpora):
            write_lines(folder / DROPPED, list_dropped(gathered.corpora))
        del gathered
        if run.via or (data.mono and recipe.has_network):
            from dragoman.systems.synthetic.stages import Stages

            data, budget = Stages(folder, run, budget, hardware, has_network=recipe.has_network).make(data)
        return recipe.train(folder, run, data, budget)


def _holds_work(folder: Path) -> bool:
    """A run that stopped before it had stored anything, such as one that diverged, may be begun otherwise."""
    return any(any(folder.glob(pattern)) for pattern in ("weights.*", "checkpoint.*", PHRASES))


def _is(asked: str, listed: str) -> bool:
    return closest(asked, [listed]) is not None


def _languages(run: Run) -> Iterable[str]:
    return {run.via or run.source, *(tag for one in run.trained for tag in vars(one).values())}
