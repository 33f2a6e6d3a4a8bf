"""The arithmetic of the layers. Each operation is a plain function, with fast paths inside."""

from transformer.ops.attention import (
    Mask,
    Projection,
    Segments,
    attention,
    attention_weights,
    project,
)
from transformer.ops.dropout import DropoutRng, dropout, fold_in, rng_for
from transformer.ops.loss import OutputLayer, cross_entropy, logits, rdrop_loss
from transformer.ops.position_wise import (
    ACTIVATIONS,
    add_norm,
    fused_feed_forward,
    linear,
    normalize,
)
