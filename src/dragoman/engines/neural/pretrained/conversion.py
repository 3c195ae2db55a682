"""Converting a pretrained model into a dragoman model: its direction, its text pipeline and its network."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from dragoman.core.errors import DragomanError
from dragoman.engines.neural.folder import CorpusStatistics, NeuralManifest
from dragoman.engines.neural.model import NeuralModel, build_network
from dragoman.engines.neural.pretrained.family import Family, Tables
from dragoman.engines.neural.pretrained.hub import HubFiles
from dragoman.engines.neural.pretrained.m2m100 import M2M100
from dragoman.engines.neural.pretrained.marian import Marian
from dragoman.engines.neural.pretrained.repository import CONFIG, Repository
from dragoman.engines.neural.pretrained.t5 import T5
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.formats.languages import Direction
from dragoman.models.transformer import TransformerConfig
from dragoman.store.manifest import TEXT_VERSION, Run
from dragoman.text.piece_pipeline import PiecePipeline

_FAMILIES: dict[str, type[Family]] = {family.name: family for family in (T5, Marian, M2M100)}
"""By the `model_type` of a configuration."""

# Nothing is known of the training text, so these leave the model room.
_HABITS = CorpusStatistics(longest_source=160, length_ratio=1.5, doubles=None)
_BEAM = 4
_DIRECTIONS_LISTED = 12


def open_family(model: Path, hub: HubFiles | None = None) -> Family:
    """Read a model's configuration and tokeniser. Its weights are fetched later, once those have passed."""
    repository = Repository(model, hub)
    model_type = str(repository.config.get("model_type"))
    if model_type not in _FAMILIES:
        raise DragomanError(
            f"{repository.name} is a model of the type `{model_type}`. dragoman runs T5, Marian (OPUS-MT), M2M-100 "
            f"and NLLB, whose types are {', '.join(_FAMILIES)}: try google-t5/t5-small, or a model of Helsinki-NLP."
        )
    with repository.explaining_damage(CONFIG):
        family = _FAMILIES[model_type](repository)
        NeuralSettings.model_validate(family.settings)  # here, so that an absurd size is refused at once
        TransformerConfig.model_validate(family.dialect)
    return family


def choose_direction(family: Family, source: str | None, target: str | None) -> Direction:
    """Return the direction to translate. A language that is left out is filled in, if only one direction fits."""
    declared = family.directions()
    if source and target:
        candidates = [Direction(source, target)]
    else:
        candidates = [Direction(source or direction.source, target or direction.target) for direction in declared]
    supported = set(filter(family.knows, candidates))
    if len(supported) == 1:
        return supported.pop()
    name = family.repository.name
    if not declared:
        raise DragomanError(f"{name} does not say which languages it translates. Name them with --from and --to.")
    listed = ", ".join(map(str, declared[:_DIRECTIONS_LISTED]))
    if len(declared) > _DIRECTIONS_LISTED:
        listed += f" and {len(declared) - _DIRECTIONS_LISTED} more, which `dragoman info` lists"
    problem = f" It lacks {source} to {target}." if source and target else ""
    raise DragomanError(f"{name} translates {listed}.{problem} Choose one of those with --from and --to.")


def convert(family: Family, direction: Direction, *, pretokenized: bool = False) -> NeuralModel:
    """Read the weights of a pretrained model into dragoman's layers, to translate in `direction`."""
    weights = family.repository.read_weights()
    run = Run(source=direction.source, target=direction.target, pretokenized=pretokenized, text_version=TEXT_VERSION)
    try:
        return _build_model(family, weights, run)
    except (LookupError, ValueError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise DragomanError(
            f"{family.repository.name} is not a whole {family.name} translation model that fits its {CONFIG} "
            f"({cause}). Download or copy it again."
        ) from error


def _build_model(family: Family, weights: Mapping[str, Tensor], run: Run) -> NeuralModel:
    tables = family.tables(weights)
    source_side = family.source.side(len(tables.source))
    target_side = family.target.side(len(tables.target))
    prompt = family.prompt(run.direction)
    pipeline = PiecePipeline(source_side, target_side, prompt, run.text_rules, family.start(run.direction))
    state = _reorder_tables(family, tables)
    del tables  # before the stacks are read, since they are a model's largest tensors
    dialect = TransformerConfig(
        **family.dialect,
        source_tokens=len(pipeline.source_vocabulary) if "source_embedding.weight" in state else None,
        tied_output="output_table" not in state,
        output_bias=True,
    )
    settings = NeuralSettings(**family.settings, beam=_BEAM)
    manifest = NeuralManifest(
        run=run, family=family.name, dialect=dialect, training_pairs=0, settings=settings, habits=_HABITS
    )
    with torch.device("meta"):
        network = build_network(manifest, pipeline)
    network.load_state_dict(state | family.stacks(weights), assign=True)
    return NeuralModel(manifest, pipeline, network)


def _reorder_tables(family: Family, tables: Tables) -> dict[str, Tensor]:
    """Return the tables with their rows in the order of our ids. One that is tied to the target's is left out."""
    source_order = family.source.order(len(tables.source))
    target_order = family.target.order(len(tables.target))
    state = {
        "embedding.weight": tables.target[target_order],
        "output_bias": family.target.output_bias(tables.output_bias),
    }
    if tables.output is not tables.target:
        state["output_table"] = tables.output[target_order]
    if tables.source is not tables.target or source_order != target_order:
        state["source_embedding.weight"] = tables.source[source_order]
    return state
