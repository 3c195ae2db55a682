"""The attributes of HTML: which hold prose, which declare a language or forbid translation, and rewriting them."""

import html
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dragoman.documents.declarations import is_right_to_left, language_tag
from dragoman.documents.html.tokens import Token
from dragoman.documents.passages import Passage, SpelledText
from dragoman.formats.languages import base_language, is_one_language

UNTOUCHED = {"script", "style", "code", "pre", "kbd", "samp", "var", "tt", "textarea", "svg", "math"}
"""The elements whose content is not prose."""

_NEVER_TRANSLATED = {"script", "style", "iframe", "noembed", "noframes", "xmp"}
_VERBATIM = UNTOUCHED | {"listing", "plaintext", "rp", "rt", "rtc"}  # ruby text is the reading of a source word
_PROSE_ATTRIBUTES = {
    *("title", "alt", "placeholder", "aria-label", "aria-description", "aria-placeholder", "aria-roledescription"),
    "aria-valuetext",
}
_PROSE_ATTRIBUTE_OF = {"optgroup": "label", "option": "label", "track": "label", "th": "abbr", "table": "summary"}
_PROSE_METADATA = {
    *("description", "keywords", "og:title", "og:description", "og:image:alt", "twitter:title"),
    *("twitter:description", "twitter:image:alt"),
}
_PROSE_ATTRIBUTE_NAMES = {*_PROSE_ATTRIBUTES, *_PROSE_ATTRIBUTE_OF.values(), "content", "value"}
PROSE_ATTRIBUTE = re.compile(rf"""[\s"'/](?:{"|".join(sorted(_PROSE_ATTRIBUTE_NAMES))})\s*+=""", re.IGNORECASE)
"""This finds at least all the attributes that are translated, without parsing."""
_LANGUAGE_ATTRIBUTES = ("lang", "xml:lang")
_TAG_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""")


class Scope(NamedTuple):
    """The reasons, inherited from its ancestors, why an element's text may have to stay as it is."""

    is_forbidden: bool = False
    """The `translate` attribute or the class `notranslate` says no."""
    is_foreign: bool = False
    """The text is declared to be in another language than the page."""
    is_verbatim: bool = False
    """The text is code, or the like."""

    @property
    def is_translated(self) -> bool:
        """This is true if none of the reasons holds."""
        return not any(self)


class AttributeValue(Passage):
    """An attribute's value that is prose. Until it is translated, it is spelt with the quotes that it had."""

    __slots__ = ()

    def spell_quoted(self) -> str:
        """Return the value as it stands after the equals sign."""
        return f'"{self.spell(html.escape)}"' if self.is_changed else self.spell()


class PageLanguages:
    """Obeys and updates what the start tags of one page say about translating it."""

    def __init__(self, source: str | None, target: str) -> None:
        self._target_tag = language_tag(target)
        self._target_direction = "rtl" if is_right_to_left(target) else "ltr"
        self._changes_direction = is_right_to_left(target) != bool(source and is_right_to_left(source))
        self._source_languages = {base_language(source)} if source and is_one_language(source) else set()
        self._has_root = False

    def scopes_of(self, tag: Token, parent: Scope) -> tuple[Scope, Scope]:
        """Return the scope of a start tag's attributes, and that of its element's content."""
        scope = parent
        if language := _declared_language(tag.attributes):
            # Templates often name the wrong language for a whole page, so that is never a reason to leave it.
            if tag.name in ("html", "body"):
                self._source_languages.add(language)
            scope = scope._replace(is_foreign=bool(self._source_languages) and language not in self._source_languages)
        mode = translate_mode(tag.attributes)
        if mode is not None:
            scope = Scope() if mode else scope._replace(is_forbidden=True)
        if tag.name in _NEVER_TRANSLATED or (tag.name in _VERBATIM and not mode):
            return scope, scope._replace(is_verbatim=True)
        return scope, scope

    def new_declarations(self, tag: Token, *, is_block: bool) -> dict[str, str]:
        """Return the values that change in the start tag of an element whose content is translated."""
        attributes = tag.attributes
        values = {}
        if tag.name == "html" or _declared_language(attributes):
            values = {name: self._target_tag for name in _LANGUAGE_ATTRIBUTES if name in attributes}
        self._has_root |= tag.name == "html"
        is_root = tag.name == "html" or (bool(values) and not self._has_root)
        # On an inline element, a direction protects something that stays as it is, such as a telephone number.
        follows_language = is_root or bool(values) or (is_block and self._changes_direction)
        direction = attributes.get("dir", "ltr" if is_root else "").lower()
        if follows_language and direction in ("ltr", "rtl") and direction != self._target_direction:
            values["dir"] = self._target_direction
        if tag.name == "meta" and attributes.get("http-equiv", "").lower() == "content-language":
            values["content"] = self._target_tag
        return values

    def preserved_direction(self, tag: Token, scope: Scope) -> dict[str, str]:
        """Return the `dir` that keeps a block of code or of another language readable when the page turns around."""
        if not (self._has_root and self._changes_direction) or scope.is_forbidden or "dir" in tag.attributes:
            return {}
        language = _declared_language(tag.attributes)
        direction = "rtl" if language and is_right_to_left(language) else "ltr"
        return {} if direction == self._target_direction else {"dir": direction}


def translate_mode(attributes: Mapping[str, str]) -> bool | None:
    """Return whether a tag asks for translation or forbids it, or None if it leaves that to its parent."""
    mode = attributes.get("translate", "inherit").lower()
    if mode in ("", "yes", "no"):
        return mode != "no"
    return False if "notranslate" in attributes.get("class", "").split() else None


def prose_attributes(tag: Token) -> set[str]:
    """Return the names of those of a tag's attributes that people read."""
    attributes = tag.attributes
    if not attributes or tag.name in ("script", "style"):
        return set()
    names = {*_PROSE_ATTRIBUTES, _PROSE_ATTRIBUTE_OF.get(tag.name, "")}
    if tag.name == "meta" and (attributes.get("name") or attributes.get("property", "")).lower() in _PROSE_METADATA:
        names.add("content")
    if tag.name == "input" and attributes.get("type", "").lower() in ("submit", "button", "reset"):
        names.add("value")
    return {name for name in names if attributes.get(name)}


def rewrite_tag(tag: Token, prose: Collection[str], new_values: Mapping[str, str]) -> list[str | AttributeValue]:
    """Return the pieces of a start tag, with a passage for each attribute of `prose`, and with `new_values` set."""
    spelling = tag.spelling
    name_end = _TAG_NAME.match(spelling).end()  # type: ignore[union-attr]
    unwritten = {*prose, *new_values}
    pieces: list[str | AttributeValue] = []
    consumed = 0
    attributes_end = name_end
    for match in _ATTRIBUTE.finditer(spelling, name_end):
        attributes_end = match.end()
        name = match[1].lower()
        if name not in unwritten:
            continue
        unwritten.remove(name)
        if name in new_values:
            pieces += [spelling[consumed : match.end(1)], f'="{html.escape(new_values[name])}"']
            consumed = match.end()
        elif match[2]:
            pieces += [
                spelling[consumed : match.start(2)],
                AttributeValue([SpelledText(tag.attributes[name], match[2])]),
            ]
            consumed = match.end()
    added = "".join(f' {name}="{html.escape(value)}"' for name, value in new_values.items() if name in unwritten)
    return [*pieces, spelling[consumed:attributes_end] + added + spelling[attributes_end:]]


def _declared_language(attributes: Mapping[str, str]) -> str | None:
    code = attributes.get("lang") or attributes.get("xml:lang")
    return base_language(code) if code and len(code) < 64 and is_one_language(code) else None
