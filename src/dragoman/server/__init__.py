"""Translators behind HTTP: the API of LibreTranslate, and a web page."""
