"""Text to token ids to packed rows. NumPy only."""
