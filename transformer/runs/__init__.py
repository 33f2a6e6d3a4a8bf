"""The run folder: its config, checkpoints and metrics, and loading a model from it."""
