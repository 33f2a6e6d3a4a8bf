"""The arithmetic of the layers. Each operation is a plain function, with fast paths inside."""

from transformer.ops.attention import Projection, Segments, attention, attention_weights, project
from transformer.ops.dropout import DropoutRng, dropout, fold_in
from transformer.ops.feed_forward import ACTIVATIONS, feed_forward
from transformer.ops.loss import OutputLayer, cross_entropy, logits, rdrop_loss
from transformer.ops.residual import Branch, Norm, add, add_norm, normalize

__all__ = [
    "ACTIVATIONS",
    "Branch",
    "DropoutRng",
    "Norm",
    "OutputLayer",
    "Projection",
    "Segments",
    "add",
    "add_norm",
    "attention",
    "attention_weights",
    "cross_entropy",
    "dropout",
    "feed_forward",
    "fold_in",
    "logits",
    "normalize",
    "project",
    "rdrop_loss",
]
