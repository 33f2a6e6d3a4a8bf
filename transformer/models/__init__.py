"""Pure Flax Linen modules: no files, no ConfigDict, no globals."""
