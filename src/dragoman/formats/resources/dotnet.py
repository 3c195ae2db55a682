"""The `.resx` files of .NET, and the `.resw` files of Windows."""

from dragoman.formats.resources.outline import Entry, Outline, ResourceSyntaxError, Value, as_siblings, find_root
from dragoman.formats.xml_spans import Span, escape, text_of

_DESIGNER_PREFIX = ">>"  # of the entries in which a form's designer keeps names and types


def outline_resx(text: str, language: str) -> Outline:
    """Return the outline of a resource file. Pictures, sizes and other typed values have nothing to translate."""
    root = find_root(text)
    if root.name != "root":
        raise ResourceSyntaxError(root.start, "it is XML of another kind than a .NET resource file")
    return Outline(as_siblings(text, root.content_start, [_read_entry(text, element) for element in root.children]))


def _read_entry(text: str, element: Span) -> Entry:
    name = element.attribute("name")
    parts = {child.name: child for child in element.children}
    is_string = not element.attribute("mimetype") and element.attribute("type").partition(",")[0] in (
        "",
        "System.String",
    )
    is_locked = "comment" in parts and "{Locked}" in text_of(text, parts["comment"])
    if (
        element.name != "data"
        or "value" not in parts
        or not is_string
        or is_locked
        or name.startswith(_DESIGNER_PREFIX)
    ):
        return Entry(f"{element.name}/{name}", element.start, element.end, is_needed=False)
    value = parts["value"]
    return Entry(
        name, element.start, element.end, [Value(value.content_start, value.content_end, text_of(text, value), escape)]
    )
