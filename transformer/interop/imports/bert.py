"""BERT (Devlin et al., 2019): a post-norm encoder, with a masked-token head or a classifier."""

import json
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.errors import require
from transformer.interop.imports.checkpoint import Checkpoint, Family, activation
from transformer.interop.names import attention, linears, norm
from transformer.tasks.classification.data import labels_of

LAYER, HEAD = "encoder.layer.{}", "cls.predictions"
WORDS = "embeddings.word_embeddings.weight"
TYPES = "embeddings.token_type_embeddings.weight"
PROJECTIONS = "self.query", "self.key", "self.value", "output.dense"
CLASSIFIER, HEADLESS = "BertForSequenceClassification", "BertModel"


def _fields(checkpoint: Checkpoint, requested: ConfigDict) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "model.activation": activation(checkpoint, "hidden_act"),
        "model.positions": "learned",
        "model.scale_embeddings": False,
        "model.embedding_norm": True,
        "model.token_types": True,
        "model.attention_bias": True,
        "model.output_bias": True,
    }
    if checkpoint.is_a(CLASSIFIER):
        fields["data.labels"] = json.dumps(_labels(checkpoint, requested.data))
    return fields | {"model.tie_embeddings": checkpoint.is_tied(f"{HEAD}.decoder.weight", WORDS)}


def _labels(checkpoint: Checkpoint, data: ConfigDict) -> list[str]:
    """Returns the name of each output: the user's, or else the checkpoint's."""
    # transformers leaves its default of two labels out of the file.
    usual = {str(i): f"LABEL_{i}" for i in range(checkpoint.settings.get("num_labels") or 2)}
    names = checkpoint.settings.get("id2label") or usual
    theirs = [str(names[number]) for number in sorted(names, key=int)]
    require(
        len(theirs) > 1,
        f"{checkpoint.name} has one output, so it gives a score, as a reranker or a regression "
        "does, and no label. Only classifiers of two or more labels can be imported. To fine-tune "
        "its encoder, load it in transformers as a BertModel, save that, and import it.",
    )
    checkpoint.expect("problem_type", "single_label_classification")
    labels = labels_of(data) if data.labels else theirs
    is_in_order = all(x not in theirs or x == y for x, y in zip(labels, theirs, strict=False))
    require(
        len(labels) == len(set(labels)) == len(theirs) and is_in_order,
        f"{checkpoint.name} has {len(theirs)} outputs, which it calls {json.dumps(theirs)}. Set "
        "data.labels to one name for each, all different, in that order.",
    )
    return labels


def _special_tokens(checkpoint: Checkpoint, named: dict[str, int]) -> dict[str, int]:
    require(
        {"cls", "sep"} <= set(named),
        f"The tokenizer of {checkpoint.name} has no cls_token or sep_token. Name both in "
        "tokenizer_config.json.",
    )
    pad = named.get("pad", checkpoint.settings.get("pad_token_id") or 0)
    return {"pad": pad, "bos": named["cls"], "eos": named["sep"], "mask": named.get("mask", pad)}


def _convert(checkpoint: Checkpoint) -> None:
    """Keeps the first two token types. A model with one uses it for both texts of a pair."""
    checkpoint.tensors[TYPES] = checkpoint.tensor(TYPES).take([0, 1], axis=0, mode="clip")
    if checkpoint.is_a(HEADLESS):  # Fine-tuning starts from a head that passes its input on.
        size, d = checkpoint.tensor(WORDS).shape
        blank = {
            "transform.dense.weight": np.eye(d),
            "transform.dense.bias": np.zeros(d),
            "transform.LayerNorm.weight": np.ones(d),
            "transform.LayerNorm.bias": np.zeros(d),
            "bias": np.zeros(size),
        }
        checkpoint.tensors.update({f"{HEAD}.{n}": x.astype(np.float32) for n, x in blank.items()})


FAMILY = Family(
    tasks={
        "BertForMaskedLM": "masked_lm",
        "BertForPreTraining": "masked_lm",
        HEADLESS: "masked_lm",
        CLASSIFIER: "classification",
    },
    copied={
        "model.d_model": "hidden_size",
        "model.d_ff": "intermediate_size",
        "model.num_heads": "num_attention_heads",
        "model.encoder_layers": "num_hidden_layers",
        "model.norm_epsilon": "layer_norm_eps",
        "model.max_positions": "max_position_embeddings",
        "data.max_length": "max_position_embeddings",
    },
    expected={"position_embedding_type": "absolute", "is_decoder": False},
    fields=_fields,
    tokenizer="BertTokenizer",
    special_tokens=_special_tokens,
    weights={
        "embeddings/shared": f"{WORDS}|{HEAD}.decoder.weight",
        "embeddings/source": WORDS,
        "embeddings/output": f"{HEAD}.decoder.weight",
        "embeddings/bias": f"{HEAD}.decoder.bias|{HEAD}.bias",
        "token_types": TYPES,
        "encoder/positions": "embeddings.position_embeddings.weight",
        **norm("encoder/embedding_norm", "embeddings.LayerNorm"),
        **attention("encoder/layers/self_attention", f"{LAYER}.attention", *PROJECTIONS),
        **norm("encoder/layers/self_attention_norm", f"{LAYER}.attention.output.LayerNorm"),
        **linears("encoder/layers/feed_forward", w1=f"{LAYER}.intermediate.dense"),
        **linears("encoder/layers/feed_forward", w2=f"{LAYER}.output.dense"),
        **norm("encoder/layers/feed_forward_norm", f"{LAYER}.output.LayerNorm"),
        **linears("prediction", w=f"{HEAD}.transform.dense"),
        **norm("prediction/norm", f"{HEAD}.transform.LayerNorm"),
        **linears("classifier", w="pooler.dense", labels="classifier"),
    },
    convert=_convert,
)
