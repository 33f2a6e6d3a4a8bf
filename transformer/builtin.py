"""Registers our own parts, as a plug-in registers its own. Imports no JAX."""

from transformer import plugins
from transformer.config.defaults import SHARED_FIELDS
from transformer.tasks import classification, language_model, masked_lm, translation

plugins.register_fields(SHARED_FIELDS)

plugins.TASKS.register("translation", translation.TASK)
plugins.TASKS.register("language_model", language_model.TASK)
plugins.TASKS.register("masked_lm", masked_lm.TASK)
plugins.TASKS.register("classification", classification.TASK)

plugins.LAYERS.register("standard", "transformer.models.layer:Layer")

plugins.OPTIMIZERS.register("adam", "transformer.training.optimizer:adamw")  # With no decay.
for name in "adamw", "muon":
    plugins.OPTIMIZERS.register(name, f"transformer.training.optimizer:{name}")
for name in "inverse_sqrt", "linear", "cosine", "constant":
    plugins.SCHEDULES.register(name, f"transformer.training.optimizer:{name}")

for name in "phrases", "multi30k", "multi30k_raw", "tatoeba", "wmt14", "shakespeare", "ptb", "sst2":
    plugins.CORPORA.register(name, f"transformer.data.corpora.named:{name.upper()}")
