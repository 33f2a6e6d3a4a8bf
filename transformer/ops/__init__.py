"""The arithmetic of the layers. Each operation is a plain function, with fast paths inside."""

from transformer.ops.attend import Projection, Segments, attention, attention_weights, project
from transformer.ops.loss import OutputLayer, cross_entropy, logits, rdrop_loss
from transformer.ops.network import ACTIVATIONS, feed_forward
from transformer.ops.noise import Noise, dropout, fold
from transformer.ops.residual import Branch, Norm, add, add_norm, normalize

__all__ = [
    "ACTIVATIONS",
    "Branch",
    "Noise",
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
    "fold",
    "logits",
    "normalize",
    "project",
    "rdrop_loss",
]
