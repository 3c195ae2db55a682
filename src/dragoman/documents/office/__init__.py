"""Workbooks, slide decks, OpenDocument text and e-books."""
