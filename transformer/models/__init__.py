"""The Flax modules, which read no files and no globals.

One forward pass runs through `transformer.py`, `layer.py` and `attention.py`, in that order.
"""
