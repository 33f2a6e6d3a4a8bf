"""Vocabularies: how text becomes token ids, and back."""
