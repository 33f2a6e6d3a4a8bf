"""The models that came before the Transformer, on the same loop, search and run folder."""
