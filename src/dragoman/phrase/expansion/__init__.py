"""Phrase table expansion: translations of OOV phrases, induced from monolingual text (Zhao, Hassan and Auli 2015)."""
