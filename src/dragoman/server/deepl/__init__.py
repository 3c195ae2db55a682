"""DeepL's API, through which translation tools send glossaries and protect placeholders."""
