"""The messages of programs: PO files, JSON bundles, and the ICU messages and placeholders in them."""
