"""The placeholders of each kind of resource file. No flag tells which messages are formats, so their texts must."""

import re

from dragoman.documents.catalogues.placeholders import Syntax, syntax_for_flags
from dragoman.formats.resources.android import PROTECTED
from dragoman.formats.resources.fluent import PLACEABLE

# Without printf's flag of a space, by which "100% sure" would have an argument.
_ARGUMENT = r"%arg\b|%(?:\d+\$)?(?:#@\w+@|[-+#0,]*+\d*+(?:\.\d+)?(?:hh?|ll?|[zqj]|t(?=[a-zA-Z]))?[a-zA-Z@])"
_HAS_ARGUMENT = re.compile(_ARGUMENT)
_NUMBERED = r"\{\d+(?:[,:][^{}]*+)?\}"
_LONE_APOSTROPHE = re.compile(r"(?<!')'(?![{}'])")
_SYNTAXES = {
    "android": Syntax(re.compile(PROTECTED)),
    "apple": Syntax(re.compile(r"\$[{(]\w+[})]")),
    "dotnet": Syntax(re.compile(r"\{\{|\}\}|\{[^{}\s]++(?:[,:][^{}]*+)?\}")),
    "fluent": Syntax(re.compile(PLACEABLE)),
    "java": Syntax(re.compile(rf"{_NUMBERED}|[$#]?\{{[\w.]+\}}")),
    "qt": Syntax(re.compile(r"%L?(?:\d+|n)")),
    "yaml": Syntax(re.compile(r"%\{\w+\}|%<\w+>[-\d.]*\w?|%\w+%|%[-\d:.$]*[a-zA-Z](?![a-z]{2})|\{\{[^{}]*+\}\}")),
}
_PRINTF_SYNTAXES = {
    dialect: Syntax(re.compile(rf"{syntax.placeholder.pattern}|%%|{_ARGUMENT}"), "%", has_positions=True)
    for dialect, syntax in _SYNTAXES.items()
    if syntax.placeholder and dialect in ("android", "apple", "java")
}


def syntax_of(dialect: str, text: str) -> Syntax:
    """Return the syntax of a message in a kind of file."""
    if dialect == "java" and re.search(r"\{\d", text) and not _LONE_APOSTROPHE.search(text):
        return syntax_for_flags(["java-format"])
    if dialect in _PRINTF_SYNTAXES and _HAS_ARGUMENT.search(text):
        return _PRINTF_SYNTAXES[dialect]._replace(has_positions="%arg" not in text and "%n" not in text)
    return _SYNTAXES[dialect]
