"""Patterns for the extensions of Markdown that stand both on a line of their own and inside a sentence.

Repetition is bounded, so that a file full of unclosed tags takes linear time.
"""

# Hugo's shortcodes, the statements of Liquid and Jinja, and the comments of Jinja and MDX.
TEMPLATE_STATEMENT = r"(?>(?s:\{\{[<%].{0,2000}?[>%]\}\}|\{%.{0,2000}?%\}|\{#\s.{0,2000}?#\}|\{/\*.{0,2000}?\*/\}))"
TEMPLATE_TAG = rf"(?:{TEMPLATE_STATEMENT}|(?>(?s:\{{\{{.{{0,300}}?\}}\}}\}}?)))"

# The attribute lists of Pandoc, kramdown and Python-Markdown: {#id}, { .class width=50% }, {: .class} and {-}.
ATTRIBUTE_LIST = r"\{(?::| ?[#.][^\s{}#]| ?[A-Za-z][\w-]{0,40}=|-(?=\}))[^{}]{0,1000}+\}"

_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,500}+\}){0,500}+\}){0,2000}+\}"
# A tag of an MDX or Vue component, whose attributes may be expressions that no HTML parser accepts.
COMPONENT_TAG = (
    rf"""</?[A-Z][a-z][\w.]{{0,60}}(?:\s(?:[^<>{{}}"']|"[^"]{{0,1000}}+"|'[^']{{0,1000}}+'|{_BRACES}){{0,1000}}+)?/?>"""
)

# Shortcodes and Liquid tags whose content, up to their closing tag, is not prose.
CODE_TEMPLATES = r"highlight|comment|mermaid|math|katex|gist|code(?:block|-toggle)?"

UNTRANSLATED_ATTRIBUTE = r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*["']?[^"'<>]{0,200}\bnotranslate\b"""
