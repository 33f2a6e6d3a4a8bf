"""The tasks' data, as these tests reach it: from a `config.data` alone."""

from transformer.config import default_config
from transformer.data import splits
from transformer.tasks.language_model import data as text
from transformer.tasks.translation import data as pairs


def config_with(data):
    config = default_config()
    config.data = data
    return config


def prepare_pairs(data, vocabulary=None):
    return pairs.prepare(config_with(data), vocabulary)


def prepare_text(data):
    splits.resolve(text.RECORDS, data)
    return text.prepare(config_with(data))


def read_pairs(data, spec, insists=False):
    return pairs.RECORDS.locate(data, spec, insists=insists)


def read_split(data, split):
    return splits.read_split(pairs.RECORDS, data, split)


def training_pairs(data):
    return list(splits.training_set(pairs.RECORDS, data).examples())
