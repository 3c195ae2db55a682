"""The aligned corpus that a hybrid keeps in its folder, for its features to be trained from."""

from pathlib import Path

from dragoman.core.arrays import load_arrays, require_indices, require_offsets, save_arrays
from dragoman.core.files import explain_damage
from dragoman.core.ragged import Ragged
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.store.layout import ALIGNED_CORPUS


def write_corpus(folder: Path, corpus: AlignedCorpus, mono: Ragged) -> None:
    """Store the aligned pairs, and the monolingual target text."""
    arrays = {}
    for name, rows in (vars(corpus) | {"mono": mono}).items():
        arrays[f"{name}_values"] = rows.values
        arrays[f"{name}_offsets"] = rows.offsets
    save_arrays(folder / ALIGNED_CORPUS, arrays)


def read_corpus(folder: Path) -> tuple[AlignedCorpus, Ragged]:
    """Read the aligned pairs, and the monolingual target text, which format 5 lacks."""
    with explain_damage(folder / ALIGNED_CORPUS, remedy="Training cannot go on without it. Give -o a new folder."):
        no_text = Ragged.from_rows([])
        arrays = {"mono_values": no_text.values, "mono_offsets": no_text.offsets} | load_arrays(folder / ALIGNED_CORPUS)
        parts = {
            name: Ragged(arrays[f"{name}_values"], arrays[f"{name}_offsets"])
            for name in ("sources", "targets", "links", "mono")
        }
        for part in parts.values():
            require_offsets(part.offsets, len(part.values))
        corpus = AlignedCorpus(parts["sources"], parts["targets"], parts["links"])
        for side in (0, 1):
            require_indices(corpus.linked_tokens(side), len(corpus.sides[side].values))
        return corpus, parts["mono"]
