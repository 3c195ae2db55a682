"""The character sets that a client may name for what it sends."""

import encodings
import pkgutil
from encodings.aliases import aliases

# These codecs are no character sets. Some take quadratic time, and some unpack their input without a limit.
_OTHER_CODECS = {
    *("aliases", "charmap", "idna", "mbcs", "oem", "punycode", "undefined", "raw_unicode_escape", "unicode_escape"),
    *("base64_codec", "bz2_codec", "hex_codec", "quopri_codec", "rot_13", "uu_codec", "zlib_codec"),
}
_CHARSETS = {module.name for module in pkgutil.iter_modules(encodings.__path__)} - _OTHER_CODECS


def is_charset(name: str) -> bool:
    """Tell whether `name` is a character set, without asking the codec registry, which caches every name."""
    normalized = encodings.normalize_encoding(name.lower())
    return name.isascii() and name.isprintable() and aliases.get(normalized, normalized) in _CHARSETS
