"""How a user's translators write: each convention is learnt from the corpus, and otherwise taken from CLDR."""
