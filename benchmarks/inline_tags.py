"""How often inline tags land on the right words, against the tags that translators set.

    python benchmarks/inline_tags.py MODEL tagged/test.en.gz tagged/test.de.gz

Each line of the two files is an XML fragment. The sources are translated as the paragraphs of one HTML page.
Only the translators' tags whose words stand in our translation, and which the source has too, can be judged.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

import lxml.html

import dragoman
from dragoman.formats.lines import read_lines
from dragoman.text.words import is_spaceless


def enclosed_texts(paragraph):
    """Count the text that each inline element encloses, by the element's name."""
    elements = ((element.tag, " ".join(element.text_content().split())) for element in paragraph.iterdescendants())
    return Counter((name, text) for name, text in elements if text)


def count_whole(words, text):
    """Count the places where `words` stand in `text` without being part of a longer word."""
    before = "" if is_spaceless(words[0]) else r"(?<![A-Za-zÀ-ɏ\d])"
    after = "" if is_spaceless(words[-1]) else r"(?![A-Za-zÀ-ɏ\d])"
    return len(re.findall(before + re.escape(words) + after, " ".join(text.split())))


def page_of(lines):
    return "<!DOCTYPE html><meta charset=utf-8><body>" + "".join(f"<p>{line}</p>\n" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--from", dest="source_language")
    parser.add_argument("--to", dest="target_language")
    parser.add_argument("--show", action="store_true", help="print the paragraphs with a misplaced tag")
    arguments = parser.parse_args()

    pairs = zip(read_lines(arguments.source), read_lines(arguments.reference), strict=True)
    sources, references = zip(*(pair for pair in pairs if "<" in pair[0]), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        page.write_text(page_of(sources), "utf-8")
        translated = dragoman.translate_file(
            dragoman.load(arguments.model, source=arguments.source_language, target=arguments.target_language), page
        ).decode()
    pages = (lxml.html.fromstring(page).findall(".//p") for page in (page_of(sources), page_of(references), translated))

    judged = 0
    right = 0
    for source, reference, translation in zip(*pages, strict=True):
        ours = enclosed_texts(translation)
        source_names = Counter(element.tag for element in source.iterdescendants())
        reference_names = Counter(element.tag for element in reference.iterdescendants())
        for (name, words), count in enclosed_texts(reference).items():
            if source_names[name] < reference_names[name]:
                continue
            present = min(count, count_whole(words, translation.text_content()))
            judged += present
            right += min(present, ours[name, words])
            if arguments.show and ours[name, words] < present:
                lines = (lxml.html.tostring(side, encoding=str).strip()[3:-4] for side in (source, translation))
                print(f"<{name}>{words}", *lines, sep="\n    ")
    print(f"{right} of {judged} tags enclose just their words: {right / judged:.1%}")


if __name__ == "__main__":
    main()
