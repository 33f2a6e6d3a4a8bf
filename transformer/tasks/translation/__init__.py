"""Translation: an encoder-decoder on pairs of sentences, chosen by dev BLEU."""

from typing import Any

from ml_collections import ConfigDict

from transformer.config.defaults import RECURRENT
from transformer.metrics import PERPLEXITY, TOKEN_LOSS, Metric
from transformer.plugins import lazily
from transformer.tasks.task import Task
from transformer.tasks.translation.fields import FIELDS, bleu_tokenizer


def _comparability(config: ConfigDict) -> dict[str, Any]:
    return {
        "languages": (config.data.source_lang, config.data.target_lang),
        "BLEU tokenisers (data.bleu_tokenizer)": bleu_tokenizer(config),
    }


def _next_command(config: ConfigDict) -> str:
    data = config.data
    if data.corpus == "phrases" and not data.train and data.source_lang == "es":
        return 'echo "el martes 3 de marzo de 2015" | transformer translate {}'
    return "transformer evaluate {}"


TASK = Task(
    fields=FIELDS,
    metrics={
        "bleu": Metric("BLEU", ".2f"),
        "chrf": Metric("chrF", ".2f"),
        "loss": TOKEN_LOSS,
        "perplexity": PERPLEXITY,
    },
    stacks=("encoder", "decoder"),
    architectures=("transformer", *RECURRENT),
    resolve=lazily(f"{__name__}.languages:resolve"),
    records=f"{__name__}.data:RECORDS",
    prepare=lazily(f"{__name__}.data:prepare"),
    objective=lazily(f"{__name__}.objective:objective"),
    predictor=lazily(f"{__name__}.predictor:Translator"),
    evaluator=lazily(f"{__name__}.evaluation:TranslationEvaluator"),
    adapt_weights=lazily(f"{__name__}.languages:log_prefix"),
    comparability=_comparability,
    next_command=_next_command,
)
