"""A PO or XLIFF file under review: its segments as plain text, and a person's translations written into it."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.po import Catalogue
from dragoman.documents.xliff.reader import write_reviewed
from dragoman.documents.xliff.text import write_codes
from dragoman.documents.xml import serialize
from dragoman.formats.bilingual import BilingualSegment, catalogue_segments, unit_segments
from dragoman.formats.inline_codes import CodeSpeller, holds_text
from dragoman.formats.po import Entry
from dragoman.formats.xliff import XLIFF_SUFFIXES
from dragoman.formats.xliff_segments import original_data_of, segments_of, units_in
from dragoman.formats.xml import Element, parse_tree

_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class ReviewedFile:
    """A bilingual file in memory. All that is not a corrected segment stays as it is."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.segments: list[BilingualSegment] = []
        self._writers: list[Callable[[str], None]] = []
        if path.suffix.lower() == ".po":
            catalogue = Catalogue.parse(content, str(path))
            for segment, entry, form in catalogue_segments([*filter(None, [catalogue.header]), *catalogue.entries]):
                self.segments.append(segment)
                self._writers.append(partial(_correct_entry, entry, form))
            self.spell: Callable[[], bytes] = catalogue.spell_in_utf8
        elif path.suffix.lower() in XLIFF_SUFFIXES:
            root = parse_tree(content, path)
            for unit in units_in(root):
                for segment, position in unit_segments(unit):
                    self.segments.append(segment)
                    self._writers.append(partial(_correct_unit, unit, position))
            self.spell = partial(serialize, root, content)
        else:
            raise DragomanError(f"{path} cannot be reviewed. Only a PO or XLIFF file can.")

    def correct(self, index: int, target: str) -> None:
        """Give a segment a person's translation, in which inline codes are spelt as they are in its source."""
        if not target.strip() or _NOT_TEXT.search(target):
            raise DragomanError("The translation is empty or holds a control character. Write it as plain text.")
        self._writers[index](target)
        self.segments[index] = self.segments[index]._replace(target=target, is_finished=True, note="")


def _correct_entry(entry: Entry, form: int, target: str) -> None:
    """An entry has one flag for all its plural forms, which goes when the last of them is saved."""
    message = entry.messages[0]
    if (target.startswith("\n"), target.endswith("\n")) != (message.startswith("\n"), message.endswith("\n")):
        target = "\n" * message.startswith("\n") + target.strip("\n") + "\n" * message.endswith("\n")
    entry.set_translations([*entry.translations[:form], target, *entry.translations[form + 1 :]])
    if form == len(entry.translations) - 1 and all(entry.translations):
        entry.set_flags([flag for flag in entry.flags if flag != "fuzzy"])
        entry.comments = "\n".join(line for line in entry.comments.split("\n") if not line.startswith("#|"))
        entry.set_note("")


def _correct_unit(unit: Element, position: int, target: str) -> None:
    source = segments_of(unit)[position].source
    waiting = defaultdict[str, deque[tuple[Element, bool]]](deque)
    for spelling, code, is_end in CodeSpeller(original_data_of(unit)).tokens(source):
        if code is not None and spelling:
            waiting[spelling].append((code, is_end))
    pattern = "|".join(map(re.escape, sorted(waiting, key=len, reverse=True)))
    tokens: list[str | tuple[Element, bool]] = []
    unclosed = []
    for index, piece in enumerate(re.split(f"({pattern})", target) if waiting else [target]):
        if index % 2 == 0:
            tokens.append(piece)
            continue
        if not waiting[piece]:
            raise DragomanError(f"The translation has {piece} too often. Keep each code of the source once.")
        code, is_end = waiting[piece].popleft()
        if holds_text(code) and not is_end:
            unclosed.append(code)
        elif holds_text(code) and (not unclosed or unclosed.pop() is not code):
            raise DragomanError(f"In the translation, {piece} is out of order. Close the inner tag first.")
        tokens.append((code, is_end))
    if missing := [spelling for spelling, codes in waiting.items() if codes]:
        raise DragomanError(f"The translation lacks {' '.join(missing[:5])}. Keep each code of the source once.")
    write_reviewed(unit, position, partial(write_codes, tokens))
