"""The version of dragoman."""

__version__ = "0.1.0"
NOTE_PREFIX = "dragoman: "
"""The beginning of a note that we leave in a bilingual file."""
