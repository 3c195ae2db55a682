"""Markdown: CommonMark, with the extensions of GitHub, MkDocs, Docusaurus, Pandoc, Hugo and Jekyll."""
