"""Masked language modelling: an encoder that restores hidden tokens, chosen by dev loss."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.data import plain_text
from transformer.data.text.framing import FRAME
from transformer.data.text.windows import Windows
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import require
from transformer.tasks.masked_lm.masking import Framed, Masking, mask_id
from transformer.tasks.masked_lm.predictor import MaskedModel, build_model
from transformer.tasks.task import Examples, Task


def _resolve(data: ConfigDict) -> None:
    require(data.max_length > FRAME, f"data.max_length must be above {FRAME}.")
    plain_text.resolve(data)


def _prepare(config: ConfigDict, vocabulary: Vocabulary | None) -> Examples:
    require(config.train.mask_rate > 0, "train.mask_rate must be above 0.")
    examples = plain_text.prepare(config.data, vocabulary)
    text, vocabulary = examples.train.text, examples.vocabulary
    windows = Windows.to_train_on(text, config.data.max_length - FRAME, vocabulary.eos_id)
    rows: Any = Framed(windows, vocabulary)
    return dataclasses.replace(examples, train=rows)


def _objective(config: ConfigDict, vocabulary: Vocabulary) -> Masking:
    return Masking.for_training(
        build_model(config, vocabulary.size, training=True),
        config,
        rate=config.train.mask_rate,
        mask_id=mask_id(vocabulary),
        frame_ids=(vocabulary.bos_id, vocabulary.eos_id),
    )


def _next_command(config: ConfigDict, run: Path) -> str:
    return f"transformer evaluate {shlex.quote(str(run))}"


TASK = Task(
    resolve=_resolve,
    prepare=_prepare,
    objective=_objective,
    predictor=MaskedModel,
    criterion="loss",
    higher_is_better=False,
    next_command=_next_command,
)
