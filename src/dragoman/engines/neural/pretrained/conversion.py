"""Converting a pretrained model into a dragoman model: its direction, its text pipeline and its network."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from dragoman.core.compilation import digest_with_imports
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.engines.neural.folder import CorpusStatistics, NeuralManifest
from dragoman.engines.neural.pretrained.family import Family, Tables
from dragoman.engines.neural.pretrained.hub import HubFiles
from dragoman.engines.neural.pretrained.m2m100 import M2M100
from dragoman.engines.neural.pretrained.marian import Marian
from dragoman.engines.neural.pretrained.repository import CONFIG, Repository
from dragoman.engines.neural.pretrained.t5 import T5
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.stored import StoredModel, StoredWeights
from dragoman.formats.languages import Direction
from dragoman.models.settings import TransformerConfig
from dragoman.store.cache import with_cached_arrays
from dragoman.store.manifest import TEXT_VERSION, Run
from dragoman.text.piece_pipeline import PiecePipeline

_FAMILIES: dict[str, type[Family]] = {family.name: family for family in (T5, Marian, M2M100)}
"""By the `model_type` of a configuration."""

# Nothing is known of the training text, so these leave the model room.
_HABITS = CorpusStatistics(longest_source=160, length_ratio=1.5, doubles=None)
_BEAM = 4
_SOURCE_TABLE = "source_embedding.weight"
_OUTPUT_TABLE = "output_table"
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


def convert(family: Family, direction: Direction, *, pretokenized: bool = False) -> StoredModel:
    """Return a pretrained model in dragoman's terms, to translate in `direction`."""
    repository = family.repository
    files = repository.weight_files()
    special_ids = [(side.unknown, side.start, side.end) for side in (family.source, family.target)]
    recipe = f"{digest_with_imports(__name__)} {repository.config} {special_ids}"
    explain = partial(_explain_misfit, family)
    tables_read: list[dict[str, Array]] = []

    def measure_tables() -> dict[str, Array]:
        tables = family.tables(repository.read_weights())
        tables_read.append(_reorder_tables(family, tables))
        is_present = [name in tables_read[0] for name in (_SOURCE_TABLE, _OUTPUT_TABLE)]
        return {"tables": np.array([len(tables.source), len(tables.target), *is_present], np.int64)}

    def read_weights() -> dict[str, Array]:
        weights = repository.read_weights()
        tables = tables_read.pop() if tables_read else _reorder_tables(family, family.tables(weights))
        return tables | family.stacks(weights)

    with explain():
        facts = with_cached_arrays(files, recipe, measure_tables, itemgetter("tables"))
        source_rows, target_rows, has_source_table, has_output_table = facts.tolist()
        run = Run(
            source=direction.source, target=direction.target, pretokenized=pretokenized, text_version=TEXT_VERSION
        )
        source_side = family.source.side(source_rows)
        target_side = family.target.side(target_rows)
        prompt = family.prompt(direction)
        pipeline = PiecePipeline(source_side, target_side, prompt, run.text_rules, family.start(direction))
        dialect = TransformerConfig(
            **family.dialect,
            source_tokens=len(pipeline.source_vocabulary) if has_source_table else None,
            tied_output=not has_output_table,
            output_bias=True,
        )
    settings = NeuralSettings(**family.settings, beam=_BEAM)
    manifest = NeuralManifest(
        run=run, family=family.name, dialect=dialect, training_pairs=0, settings=settings, habits=_HABITS
    )
    return StoredModel(manifest, pipeline, StoredWeights(read_weights, explain, files, recipe))


@contextmanager
def _explain_misfit(family: Family) -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise DragomanError(
            f"{family.repository.name} is not a whole {family.name} translation model that fits its {CONFIG} "
            f"({cause}). Download or copy it again."
        ) from error


def _reorder_tables(family: Family, tables: Tables) -> dict[str, Array]:
    """Return the tables with their rows in the order of our ids. One that is tied to the target's is left out."""
    source_order = family.source.order(len(tables.source))
    target_order = family.target.order(len(tables.target))
    state = {
        "embedding.weight": tables.target[target_order],
        "output_bias": family.target.output_bias(tables.output_bias),
    }
    if tables.output is not tables.target:
        state[_OUTPUT_TABLE] = tables.output[target_order]
    if tables.source is not tables.target or source_order != target_order:
        state[_SOURCE_TABLE] = tables.source[source_order]
    return state
