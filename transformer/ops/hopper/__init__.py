"""Four fused operations for Hopper GPUs, in Pallas Mosaic GPU, each with its own gradient.

The plain functions of `ops` define them, and `ops.dispatch` holds the shapes that they take.
Activations are bfloat16 matrices of [tokens, features] and parameters are float32. Sums are
float32 and use no atomics, so results repeat bit for bit.
"""
