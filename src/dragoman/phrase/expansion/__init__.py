"""Guessed translations for what a phrase table lacks, from text in each language (Zhao, Hassan and Auli 2015)."""
