"""Translation: an encoder-decoder on pairs of sentences, chosen by dev BLEU."""

import shlex
from pathlib import Path

from ml_collections import ConfigDict

from transformer import limits
from transformer.data import checks
from transformer.data.corpora import named
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.errors import UserError
from transformer.tasks.next_token import NextToken
from transformer.tasks.task import Examples, Task
from transformer.tasks.translation import data
from transformer.tasks.translation.model import build_model
from transformer.tasks.translation.predictor import Translator


def _prepare(config: ConfigDict, vocabulary: Vocabulary | None) -> Examples:
    examples = data.prepare(config, vocabulary)
    # A dev set that cannot be scored is refused now, not at the first evaluation.
    weightless = Translator(config, examples.assets, params=None, corpus=examples.corpus)
    pairs, is_checked = [x[:2] for x in examples.dev], checks.is_checked(config.data, "dev")
    try:
        sources, _ = weightless.on("dev").encode_pairs(pairs, within_table=is_checked)
        limits.require_searchable(config.decode.beam_size, max(map(len, sources)))
    except UserError as error:
        raise UserError(f"The dev set cannot be scored. {error}") from None
    return examples


def _objective(config: ConfigDict, vocabulary: Vocabulary) -> NextToken:
    model = build_model(config, vocabulary.size, training=True)
    return NextToken.for_training(model, config, bos_id=vocabulary.bos_id)


def _next_command(config: ConfigDict, run: Path) -> str:
    folder = shlex.quote(str(run))
    if named.corpus_of(config.data).generated and config.data.source_lang == "es":
        return f'echo "el martes 3 de marzo de 2015" | transformer translate {folder}'
    return f"transformer evaluate {folder}"


TASK = Task(
    resolve=data.resolve,
    prepare=_prepare,
    objective=_objective,
    predictor=Translator,
    criterion="bleu",
    higher_is_better=True,
    next_command=_next_command,
)
