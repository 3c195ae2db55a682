"""TMX translation memories, versions 1.1 to 1.4."""

from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.xml import XML_LANG, elements, plain_text


def read_tmx(path: Path, direction: Direction) -> Corpus:
    corpus, found = Corpus(str(path)), set[str]()
    for unit in elements(path, "tu"):
        texts: dict[str, str] = {}
        for variant in unit.iterfind("{*}tuv"):
            language, segment = variant.get(XML_LANG) or variant.get("lang"), variant.find("{*}seg")
            if language and segment is not None:
                texts.setdefault(language, plain_text(segment))
        found.update(texts)
        if tags := direction.pick(texts):
            corpus.add(texts[tags[0]], texts[tags[1]], unit.sourceline)
        else:
            corpus.skip("not in both languages", unit.sourceline)
    if not corpus.pairs:
        raise OtherLanguagesError(path, direction, found)
    return corpus
