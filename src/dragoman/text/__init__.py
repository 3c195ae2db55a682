"""Raw text to subword ids and back."""
