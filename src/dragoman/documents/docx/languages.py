"""Setting the proofing language and the writing direction of a Word document (ECMA-376 part 1, 17.3)."""

from collections.abc import Iterator
from functools import reduce

import regex
from lxml import etree

from dragoman.documents.declarations import is_right_to_left, language_tag
from dragoman.documents.xml import sibling_tag
from dragoman.formats.languages import Direction, is_language_code, script_of
from dragoman.formats.xml import Element, local_name

# Word refuses a file whose properties are out of the schema's order. Each list ends with the last that we may add.
_CHILD_ORDER = {
    "styles": "docDefaults",
    "docDefaults": "rPrDefault",
    "rPrDefault": "rPr",
    "p": "pPr",
    "pPr": """pStyle keepNext keepLines pageBreakBefore framePr widowControl numPr suppressLineNumbers pBdr shd tabs
        suppressAutoHyphens kinsoku wordWrap overflowPunct topLinePunct autoSpaceDE autoSpaceDN bidi""",
    "rPr": """rStyle rFonts b bCs i iCs caps smallCaps strike dstrike outline shadow emboss imprint noProof snapToGrid
        vanish webHidden color spacing w kern position sz szCs highlight u effect bdr shd fitText vertAlign rtl cs em
        lang""",
    "tblPr": "tblStyle tblpPr tblOverlap bidiVisual",
    "sectPr": """headerReference footerReference footnotePr endnotePr type pgSz pgMar paperSrc pgBorders lnNumType
        pgNumType cols formProt vAlign noEndnote titlePg textDirection bidi""",
}
_DIRECTION_SWITCHES = {"pPr": "bidi", "sectPr": "bidi", "tblPr": "bidiVisual"}
# Word keeps these twice, and uses the second for right-to-left and other complex scripts.
_COMPLEX_SCRIPT_TWINS = {"b": "bCs", "i": "iCs", "sz": "szCs"}
_EAST_ASIAN_SCRIPTS = {"Hani", "Hans", "Hant", "Jpan", "Kore", "Hang", "Hira", "Kana"}
_COMPLEX_SCRIPTS = {
    *("Beng", "Deva", "Gujr", "Guru", "Khmr", "Knda", "Laoo", "Mlym", "Mymr", "Orya", "Sinh", "Taml", "Telu"),
    *("Thai", "Tibt"),
}
_RIGHT_TO_LEFT = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}"
_RIGHT_TO_LEFT_PHRASE = regex.compile(rf"([{_RIGHT_TO_LEFT}](?:\P{{Bidi_Class=L}}*[{_RIGHT_TO_LEFT}])?\p{{M}}*)")
_LEFT_TO_RIGHT_PHRASE = regex.compile(rf"(\p{{Bidi_Class=L}}(?:[^{_RIGHT_TO_LEFT}]*[\p{{Bidi_Class=L}}0-9])?\p{{M}}*)")


class TargetLanguage:
    """Marks the parts of a Word document as being in the target language of `direction`."""

    def __init__(self, direction: Direction) -> None:
        self._tag = language_tag(direction.target) if is_language_code(direction.target) else None
        self._is_right_to_left = is_right_to_left(direction.target)
        self._changes_direction = self._is_right_to_left != is_right_to_left(direction.source)
        self._is_complex = _has_complex_script(direction.target)
        self._changes_complexity = self._is_complex != _has_complex_script(direction.source)
        self._language_attributes = ["val"]
        if self._is_complex:
            self._language_attributes.append("bidi")
        elif script_of(direction.target) in _EAST_ASIAN_SCRIPTS:
            self._language_attributes.append("eastAsia")

    def split_by_direction(self, text: str) -> Iterator[tuple[str, bool]]:
        """Yield the stretches of `text`, and whether each runs from right to left. Word needs a run for each."""
        opposite_phrase = _LEFT_TO_RIGHT_PHRASE if self._is_right_to_left else _RIGHT_TO_LEFT_PHRASE
        for index, stretch in enumerate(opposite_phrase.split(text)):
            if stretch:
                yield stretch, self._is_right_to_left != bool(index % 2)

    def update_run_properties(self, properties: Element, *, runs_right_to_left: bool) -> None:
        """Give the properties of a translated run the target's language, and the direction of its text."""
        for language in properties.iterfind("{*}lang"):
            self._set_language(language)
        _switch(properties, "rtl", is_on=runs_right_to_left)
        if self._changes_complexity:
            _switch(properties, "cs", is_on=False)
            self._copy_twins(properties)

    def update_paragraph(self, paragraph: Element) -> None:
        """Give a translated paragraph the target's direction, and its paragraph mark the target's language."""
        for language in paragraph.iterfind("{*}pPr/{*}rPr/{*}lang"):
            self._set_language(language)
        if self._changes_direction:
            for embedding in paragraph.iterfind("{*}dir"):
                embedding.set(sibling_tag(embedding, "val"), "rtl" if self._is_right_to_left else "ltr")
        if self._is_right_to_left:
            _switch(_child(paragraph, "pPr"), "bidi", is_on=True)
        elif self._changes_direction:
            for properties in paragraph.iterfind("{*}pPr"):
                _switch(properties, "bidi", is_on=False)

    def update_layout(self, root: Element) -> None:
        """Turn the sections and tables of a part, if the direction changes."""
        if self._changes_direction:
            for properties in list(root.iter(sibling_tag(root, "sectPr"), sibling_tag(root, "tblPr"))):
                _switch(properties, _DIRECTION_SWITCHES[local_name(properties)], is_on=self._is_right_to_left)

    def update_styles(self, styles: Element) -> None:
        """Make the target the default language, and that of every style that names one."""
        if self._tag and local_name(styles) == "styles":
            reduce(_child, ("docDefaults", "rPrDefault", "rPr", "lang"), styles)
        for language in styles.iter(sibling_tag(styles, "lang")):
            self._set_language(language)
        if self._changes_complexity:
            for properties in list(styles.iter(sibling_tag(styles, "rPr"))):
                self._copy_twins(properties)
        if self._changes_direction and not self._is_right_to_left:
            etree.strip_elements(styles, *(sibling_tag(styles, name) for name in ("bidi", "bidiVisual", "rtl")))

    def _set_language(self, language: Element) -> None:
        if self._tag:
            for name in self._language_attributes:
                language.set(sibling_tag(language, name), self._tag)

    def _copy_twins(self, properties: Element) -> None:
        """Keep bold, italics and size visible when the text moves to or from a complex script."""
        for simple, complex_twin in _COMPLEX_SCRIPT_TWINS.items():
            source_name, target_name = (simple, complex_twin) if self._is_complex else (complex_twin, simple)
            source = properties.find(sibling_tag(properties, source_name))
            if source is not None:
                target = _child(properties, target_name)
                target.attrib.clear()
                target.attrib.update(source.attrib)


def _has_complex_script(language: str) -> bool:
    return is_right_to_left(language) or script_of(language) in _COMPLEX_SCRIPTS


def _switch(properties: Element, name: str, *, is_on: bool) -> None:
    """Turn a property on by giving it without a value, or off by taking it out."""
    if is_on:
        _child(properties, name).attrib.clear()
    else:
        for switch in properties.findall(sibling_tag(properties, name)):
            properties.remove(switch)


def _child(parent: Element, name: str) -> Element:
    """Return the child called `name`, which is added in its proper place if it is missing."""
    child = parent.find(sibling_tag(parent, name))
    if child is None:
        order = _CHILD_ORDER[local_name(parent)].split()
        earlier = order[: order.index(name)]
        index = max((index for index, sibling in enumerate(parent, 1) if local_name(sibling) in earlier), default=0)
        child = etree.SubElement(parent, sibling_tag(parent, name))
        parent.insert(index, child)
    return child
