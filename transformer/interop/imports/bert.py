"""BERT (Devlin et al., 2019): a post-norm encoder, with a masked-token head or a classifier."""

import json
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from transformer.console import log
from transformer.interop.imports.checkpoint import Checkpoint
from transformer.interop.imports.family import Family, activation, attention, feed_forward, norm

LAYER, HEAD = "encoder.layer.{}", "cls.predictions"
WORDS = "embeddings.word_embeddings.weight"
CLASSIFIER, HEADLESS = "BertForSequenceClassification", "BertModel"


def _fields(checkpoint: Checkpoint, wishes: ConfigDict) -> dict[str, Any]:
    fields = {
        "model.activation": activation(checkpoint, "hidden_act"),
        "model.tie_embeddings": checkpoint.settings.get("tie_word_embeddings", True),
        "model.positions": "learned",
        "model.scale_embeddings": False,
        "model.embedding_norm": True,
        "model.attention_bias": True,
        "model.output_bias": True,
    }
    if _is_a(checkpoint, CLASSIFIER):
        checkpoint.expect("problem_type", "single_label_classification")
        # transformers leaves its default of two labels out of the file.
        names = checkpoint.settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        fields["data.labels"] = json.dumps([names[number] for number in sorted(names, key=int)])
    return fields


def _fold(checkpoint: Checkpoint) -> None:
    """A single text is all of token type 0, which so becomes a part of every position."""
    positions = "embeddings.position_embeddings.weight"
    kind = checkpoint.tensor("embeddings.token_type_embeddings.weight")[0]
    checkpoint.tensors[positions] = checkpoint.tensor(positions) + kind
    if _is_a(checkpoint, HEADLESS):
        log.warning(f"{checkpoint.name} has no head. Fine-tune it before using its predictions.")
        size, d = checkpoint.tensor(WORDS).shape
        blank = {
            "transform.dense.weight": np.eye(d),
            "transform.dense.bias": np.zeros(d),
            "transform.LayerNorm.weight": np.ones(d),
            "transform.LayerNorm.bias": np.zeros(d),
            "bias": np.zeros(size),
        }
        checkpoint.tensors.update({f"{HEAD}.{n}": x.astype(np.float32) for n, x in blank.items()})


def _is_a(checkpoint: Checkpoint, name: str) -> bool:
    return name in (checkpoint.settings.get("architectures") or ())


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
    special_tokens=lambda _: {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "mask": "[MASK]"},
    names={
        "embeddings/shared": f"{WORDS}|{HEAD}.decoder.weight",
        "embeddings/source": WORDS,
        "embeddings/output": f"{HEAD}.decoder.weight",
        "embeddings/bias": f"{HEAD}.decoder.bias|{HEAD}.bias",
        "encoder/positions": "embeddings.position_embeddings.weight",
        **norm("encoder/embedding_norm", "embeddings.LayerNorm"),
        **attention(
            "encoder/layers/self_attention",
            f"{LAYER}.attention",
            *("self.query", "self.key", "self.value", "output.dense"),
        ),
        **norm("encoder/layers/self_attention_norm", f"{LAYER}.attention.output.LayerNorm"),
        **feed_forward("encoder/layers/feed_forward", LAYER, "intermediate.dense", "output.dense"),
        **norm("encoder/layers/feed_forward_norm", f"{LAYER}.output.LayerNorm"),
        "prediction/w": f"{HEAD}.transform.dense.weight",
        "prediction/b": f"{HEAD}.transform.dense.bias",
        **norm("prediction/norm", f"{HEAD}.transform.LayerNorm"),
        "classifier/w": "pooler.dense.weight",
        "classifier/b": "pooler.dense.bias",
        "classifier/labels": "classifier.weight",
        "classifier/bias": "classifier.bias",
    },
    fold=_fold,
)
