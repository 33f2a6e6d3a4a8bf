"""Masked language modelling: an encoder that restores hidden tokens, chosen by dev loss."""

import shlex
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.tasks.masked_lm.data import prepare, resolve
from transformer.tasks.masked_lm.masking import Masking, mask_id
from transformer.tasks.masked_lm.predictor import MaskedModel, build_model
from transformer.tasks.task import Task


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
    resolve=resolve,
    prepare=prepare,
    objective=_objective,
    predictor=MaskedModel,
    criterion="loss",
    higher_is_better=False,
    next_command=_next_command,
)
