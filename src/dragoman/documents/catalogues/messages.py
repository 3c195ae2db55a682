"""Translating a program's messages: format strings, and ICU messages with the plural forms of the target."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import cast

from dragoman.core.corpus import Context
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Query
from dragoman.documents.catalogues import icu
from dragoman.documents.catalogues.icu import Branch, Markup, Node, Selector
from dragoman.documents.catalogues.placeholders import (
    COUNT,
    PLAIN,
    Syntax,
    can_stand_for,
    has_fixed_order,
    in_numbered_form,
    is_exposed,
    number_arguments,
    recover,
    spell_in_order,
)
from dragoman.documents.catalogues.plurals import Number, plan_forms
from dragoman.documents.markup import with_line_breaks, with_placeholders, with_tags
from dragoman.documents.passages import Mark, MarkKind, Omission, Outcome, Part, Passage, SourceFile
from dragoman.formats.resources.outline import CATEGORIES
from dragoman.text.characters import has_letters

MAX_MESSAGE_LENGTH = 1_000_000
MAX_PARTS = 500_000
MAX_CHARACTERS = 2**26

_MAX_HOISTED_CHARACTERS = 100_000
_EXACT_KEY = re.compile(r"=\d{1,9}(?:\.\d{1,9})?")
_CHOICE_ARGUMENT = re.compile(r"\{[^,]*,\s*choice\s*,")
_DIGIT_SEPARATOR = "[.,'\u066b\u066c \u00a0\u202f]"
# Angular reads ICU messages without their quoting, so a doubled apostrophe would show as two.
_EMBEDDED_ICU = Syntax(is_icu=True, apostrophe="’")

Render = Callable[[], list[Part]]


class MessageReader:
    """Collects the passages of one document's messages.

    Each `read` method returns a function that gives the translation, once `passages` have been translated.
    """

    def __init__(self, source: SourceFile) -> None:
        self.passages: list[Passage] = []
        self.omissions: list[Omission] = []
        self.direction = source.direction
        self._path = source.path
        self._recall = source.recall
        self._part_count = 0
        self._character_count = 0

    @contextmanager
    def message(self, key: str | None, line: int | None) -> Iterator[list[Passage]]:
        """Give a list that, once the context is left, holds the passages that were added within it."""
        start = len(self.passages)
        added: list[Passage] = []
        yield added
        added += self.passages[start:]
        for passage in added:
            passage.key = key
            passage.line = line

    def read(
        self,
        text: str,
        line: int | None = None,
        syntax: Syntax = PLAIN,
        sample: Number | None = None,
        key: str | None = None,
    ) -> Callable[[], str] | None:
        """Reads a message. A broken ICU message gives None, and is noted in `omissions`.

        For a plural form, `sample` is a number that is shown to the translator in place of the count.
        """
        self._check_length(len(text), line)
        if stored := self._recall_message(text, key, syntax, is_one_of_several=sample is not None):
            return lambda: stored
        has_selector = icu.has_selector(text)
        if has_selector or syntax.is_icu:
            try:
                render = _IcuMessage(self, [text], line, syntax).render
                return lambda: "".join(map(str, render()))
            except icu.IcuSyntaxError as error:
                if has_selector:
                    self.omissions.append(Omission(line, f"an ICU message in which {error}"))
                    return None
        parts: list[Part] = [text]
        if syntax.placeholder:
            parts = list(with_placeholders(parts, syntax.placeholder))
        if sample is not None and has_fixed_order(text, syntax):
            sample = None  # The translator would feel free to move a number.
        if sample is not None:
            parts = list(with_placeholders(parts, COUNT))
        segment = self.add_segment(parts, COUNT, sample, may_reorder=syntax.has_positions)
        return lambda: spell_in_order(segment.translation(), segment.parts, syntax) if segment.is_changed else text

    def read_icu(self, parts: Sequence[Part], line: int | None = None) -> Render | None:
        """Reads text with inline codes, as in an XLIFF unit. It gives None unless that has an ICU selector.

        The translation consists of strings and of the marks in `parts`. A mark stands once in each plural form that
        is made from its branch. A broken message is given back as it is, and is noted in `omissions`.
        """
        text = "".join(part for part in parts if isinstance(part, str))
        if not icu.has_selector(text):
            return None
        self._check_length(len(text), line)
        try:
            return _IcuMessage(self, parts, line, _EMBEDDED_ICU).render
        except icu.IcuSyntaxError as error:
            self.omissions.append(Omission(line, f"an ICU message in which {error}"))
            return lambda: list(parts)

    def add_segment(
        self, parts: Sequence[Part], count: re.Pattern[str] | None, sample: Number | None, *, may_reorder: bool = False
    ) -> "_Segment":
        """Adds the passages for a message or a branch, within the limits on a document."""
        segment = _Segment(parts, count, sample, may_reorder)
        for passage in segment.passages:
            self._part_count += max(1, len(segment.parts))
            self._character_count += sum(
                len(part if isinstance(part, str) else part.data)
                for part in segment.parts
                if isinstance(part, str | Markup)
            )
            self.passages.append(passage)
        if self._part_count > MAX_PARTS or self._character_count > MAX_CHARACTERS:
            raise DragomanError(
                f"{self._path} has more to translate than the limit of {MAX_PARTS:,} texts, tags and placeholders, or "
                f"{MAX_CHARACTERS:,} characters, with every plural form counted. Split it."
            )
        return segment

    def _recall_message(self, text: str, key: str | None, syntax: Syntax, *, is_one_of_several: bool) -> str | None:
        """Returns the stored translation of a whole message, if a program could use it as it is.

        Several plural forms may share a source, and then only the key tells which translation is whose.
        """
        recalled = self._recall(Query(text, Context(key))) if self._recall and has_letters(text) else None
        if not recalled or (is_one_of_several and not recalled.fits_context):
            return None
        stored = recalled.translation.text
        is_plural_form = bool(key and key.endswith("]") and recalled.fits_context)
        if not _can_replace(stored, text, syntax, may_omit=is_plural_form):
            return None
        passage = Passage([])
        passage.outcomes = [Outcome.of(text, recalled.translation, is_final=recalled.is_final)]
        self.passages.append(passage)
        return stored

    def _check_length(self, length: int, line: int | None) -> None:
        if length > MAX_MESSAGE_LENGTH:
            place = f"{self._path}, line {line}" if line else self._path
            raise DragomanError(f"{place}: a message is over the limit of {MAX_MESSAGE_LENGTH:,} characters. Split it.")


def _can_replace(stored: str, message: str, syntax: Syntax, *, may_omit: bool) -> bool:
    """Tells whether a stored translation is well formed, and takes the arguments of its message."""
    if syntax.is_icu or icu.has_selector(message):
        try:
            stored_names, names = (_argument_names(icu.parse([text])) for text in (stored, message))
        except icu.IcuSyntaxError:
            return False
        return stored_names == names
    if syntax.placeholder and any(mark in syntax.placeholder.sub("", stored) for mark in syntax.doubled):
        return False
    numbered = in_numbered_form(message, syntax)
    return any(can_stand_for(stored, form, syntax, may_omit=may_omit) for form in (message, numbered))


def _argument_names(nodes: Sequence[Node]) -> set[str]:
    selectors = {node.name for node in nodes if isinstance(node, Selector)}
    return selectors | {mark.data.strip("{} ") for mark in _markup_in(nodes) if mark.data.startswith("{")} - selectors


class _Segment:
    """A message or a branch. A plural form is also translated with a sample number, in case the number survives."""

    __slots__ = ("_count", "_sample", "parts", "passages")

    def __init__(
        self, parts: Sequence[Part], count: re.Pattern[str] | None, sample: Number | None, may_reorder: bool
    ) -> None:
        self.parts = [part for part in with_tags(list(with_line_breaks(parts))) if part]
        self.passages = [_passage(self.parts, may_reorder)]
        self._sample = sample
        self._count: Mark | None = None
        if count is None or sample is None:
            return
        counts = [part for part in self.parts if isinstance(part, Markup) and count.fullmatch(part.data)]
        if len(counts) == 1 and not self._find_sample(self.parts):
            self._count = counts[0]
            with_sample = [str(sample) if part is self._count else part for part in self.parts]
            self.passages.append(_passage(with_sample, may_reorder))

    @property
    def is_changed(self) -> bool:
        return any(passage.is_changed for passage in self.passages)

    def translation(self) -> list[Part]:
        parts = self.passages[0].parts
        exposed = [part for part in self.parts if isinstance(part, Mark) and is_exposed(part)]
        if self._count:
            sampled = recover(self.passages[1].parts, [mark for mark in exposed if mark is not self._count])
            if len(places := self._find_sample(sampled)) == 1:
                index, match = places[0]
                sampled[index : index + 1] = [match.string[: match.start()], self._count, match.string[match.end() :]]
                return sampled
        return recover(parts, exposed)

    def _find_sample(self, parts: Sequence[Part]) -> list[tuple[int, re.Match[str]]]:
        """Finds the sample number, whichever separators the target's language puts into it."""
        groups = [group.replace(".", _DIGIT_SEPARATOR) for group in f"{self._sample:,}".split(",")]
        digits = f"{_DIGIT_SEPARATOR}?".join(groups)
        pattern = re.compile(rf"(?<!\d)(?<!\d[.,]){digits}(?![.,]?\d)")
        return [
            (index, match)
            for index, part in enumerate(parts)
            if isinstance(part, str)
            for match in pattern.finditer(part)
        ]


class _NestedSelector(Mark):
    """Stands for a selector in the sentence around it. Its `data` renders the selector."""


class _IcuMessage:
    def __init__(self, reader: MessageReader, parts: Sequence[Part], line: int | None, syntax: Syntax) -> None:
        self._reader = reader
        self._original = list(parts)
        self._placeholder = syntax.placeholder
        self._segments: list[_Segment] = []
        self._has_other_forms = False
        uses_doubling = any(isinstance(part, str) and "''" in part for part in parts)
        self._always_doubles = uses_doubling or syntax.doubles_apostrophes
        self._apostrophe = "''" if self._always_doubles else syntax.apostrophe
        nodes = icu.parse(parts)
        if any(isinstance(node, Markup) and _CHOICE_ARGUMENT.match(node.data) for node in nodes):
            reader.omissions.append(Omission(line, "the cases of a `choice` argument"))
        self._render = self._read_nodes(nodes, None, None)

    def render(self) -> list[Part]:
        if not self._has_other_forms and not any(segment.is_changed for segment in self._segments):
            return self._original
        return cast(list[Part], icu.join_texts(self._render()))

    def _read_nodes(self, nodes: list[Node], plural: Selector | None, sample: Number | None) -> Render:
        """Reads a message or a branch. `plural` is the innermost plural around it, and `sample` a count for that."""
        parts = [
            _NestedSelector(MarkKind.WORD, self._read_selector(node, plural, sample))
            if isinstance(node, Selector)
            else node
            for node in _hoist_selector(nodes)
        ]
        if self._placeholder:
            parts = list(with_placeholders(parts, self._placeholder))
        segment = self._reader.add_segment(parts, _count_pattern(plural) if plural else None, sample)
        self._segments.append(segment)

        def render() -> list[Part]:
            quoted = icu.quote(
                segment.translation(),
                in_plural=plural is not None,
                apostrophe=self._apostrophe,
                always=self._always_doubles,
            )
            return [
                piece for part in quoted for piece in (part.data() if isinstance(part, _NestedSelector) else [part])
            ]

        return render

    def _read_selector(self, selector: Selector, plural: Selector | None, sample: Number | None) -> Render:
        if selector.kind == "select":
            branches = [(branch, sample) for branch in selector.branches]
        else:
            plural = selector
            branches = self._plural_branches(selector)
        bodies = [self._read_nodes(branch.nodes, plural, number) for branch, number in branches]

        def render() -> list[Part]:
            parts: list[Part] = [selector.head]
            for index, ((branch, _), body) in enumerate(zip(branches, bodies, strict=True)):
                indent = branch.indent if index else selector.branches[0].indent
                parts += [f"{indent}{branch.key}{branch.gap}{{", *body(), "}"]
            return [*parts, selector.tail]

        return render

    def _plural_branches(self, selector: Selector) -> list[tuple[Branch, Number | None]]:
        """Returns the branches that the target's language needs, each with the source's text and a sample number."""
        by_category = {branch.key: branch for branch in selector.branches if branch.key in CATEGORIES}
        if "other" not in by_category:
            return [(branch, None) for branch in selector.branches]
        count = _count_pattern(selector)
        shows_count = {
            category: any(count.fullmatch(mark.data) for mark in _markup_in(branch.nodes))
            for category, branch in by_category.items()
        }
        # Exact keys are matched before the offset is subtracted, and categories after it.
        exact = [
            Decimal(branch.key[1:]) - selector.offset
            for branch in selector.branches
            if _EXACT_KEY.fullmatch(branch.key)
        ]
        direction = self._reader.direction
        ordinal = selector.kind == "selectordinal"
        forms = plan_forms(direction.source, direction.target, shows_count, ordinal=ordinal, exact=set(exact))
        origins = {form.category: form.origin for form in forms}
        self._has_other_forms |= origins != {category: category for category in by_category}
        branches: list[tuple[Branch, Number | None]] = [
            (branch, None) for branch in selector.branches if branch.key not in CATEGORIES
        ]
        for form in forms:
            branch = by_category["other"]._replace(key=form.category, nodes=by_category[form.origin].nodes)
            branches.append((branch, form.sample))
        return branches


def _hoist_selector(nodes: list[Node]) -> list[Node]:
    """Moves the words around a lone selector into its branches, so that each branch is a whole sentence."""
    places = [index for index, node in enumerate(nodes) if isinstance(node, Selector)]
    if len(places) != 1:
        return nodes
    selector = cast(Selector, nodes[places[0]])
    before = nodes[: places[0]]
    after = nodes[places[0] + 1 :]
    spellings = [node.data if isinstance(node, Markup) else node for node in (*before, *after)]
    texts = [spelling for spelling in spellings if isinstance(spelling, str)]
    # A `#` would take another meaning in a branch, and an inline code would be multiplied.
    if len(texts) < len(spellings) or any("#" in text for text in texts):
        return nodes
    if not any(isinstance(node, str) and has_letters(node) for node in (*before, *after)):
        return nodes
    if len(selector.branches) * sum(map(len, texts)) > _MAX_HOISTED_CHARACTERS:
        return nodes
    branches = [branch._replace(nodes=icu.join_texts([*before, *branch.nodes, *after])) for branch in selector.branches]
    return [replace(selector, branches=branches)]


def _count_pattern(plural: Selector) -> re.Pattern[str]:
    """Returns a pattern for the arguments that print a plural's number."""
    return re.compile("#" if plural.offset else rf"#|\{{\s*{re.escape(plural.name)}\s*(?:,\s*number\b.*)?\}}")


def _markup_in(nodes: Sequence[Node]) -> Iterator[Markup]:
    for node in nodes:
        if isinstance(node, Markup):
            yield node
        elif isinstance(node, Selector):
            for branch in node.branches:
                yield from _markup_in(branch.nodes)


def _passage(parts: Sequence[Part], may_reorder: bool) -> Passage:
    """Return what the translator is given. It keeps the order of arguments, unless they are shown with numbers."""
    exposed = [part for part in parts if isinstance(part, Mark) and is_exposed(part)]
    spellings = {mark: mark.data for mark in exposed}
    if may_reorder and len(numbered := number_arguments(exposed)) > 1:
        spellings |= numbered
    texts = [spellings.get(part, part) if isinstance(part, Mark) else part for part in parts]
    return Passage(cast(list[Part], icu.join_texts(texts)))
