"""A new kind of record, or a new corpus, gets the whole path from a few lines."""

import csv
import gzip
import json

import numpy as np
import pyarrow.parquet
import pytest

import transformer
from transformer import plugins
from transformer.config import default_config
from transformer.data import splits
from transformer.data.corpora.named import corpus_of
from transformer.data.prepared import prepare_data
from transformer.data.records.kinds import Records
from transformer.errors import UserError
from transformer.tasks.classification import data as classification
from transformer.tasks.language_model import data as language_model
from transformer.tasks.predictor import Origin, Predictor
from transformer.tasks.reading import read_scored
from transformer.tasks.translation import data as translation

PREFERENCES = Records(("prompt", "chosen", "rejected"))
TRIPLES = [(f'Say\n"{i // 2}":', f" yes, {i}", f" no {i}") for i in range(100)]


def write(path, rows, fields=PREFERENCES.fields):
    """Writes the fields backwards, beside a column that nobody wants."""
    records = [
        dict([("id", i), *zip(fields[::-1], x[::-1], strict=True)]) for i, x in enumerate(rows)
    ]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="") as file:
            dialect = "excel" if path.suffix == ".csv" else "excel-tab"
            table = csv.DictWriter(file, records[0], dialect=dialect, quoting=csv.QUOTE_ALL)
            table.writeheader()
            table.writerows(records)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)
    return str(path)


def config_for(**fields):
    config = default_config()
    config.data.update({"tokenizer": "characters", "max_length": 32, "dev_size": 5} | fields)
    return config


def in_rows(data):
    """Returns the texts of every example in the rows, decoded from their tokens."""
    sides = []
    for side in data.train.take(np.arange(len(data.train))):
        tokens = side.tokens[side.segments > 0]
        ends = np.flatnonzero(tokens == data.assets.eos_id) + 1
        sides.append(data.assets.decode(np.split(tokens, ends)[:-1]))
    return sorted(zip(*sides, strict=True))


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json", "a.csv", "a.tsv", "a.parquet"])
def test_every_format_gives_the_same_rows_and_no_prompt_is_in_both_splits(tmp_path, name):
    data = prepare_data(PREFERENCES, config_for(train=write(tmp_path / name, TRIPLES)))
    held = {prompt for prompt, *_ in data.dev}
    assert len(held) == 5 and set(data.dev) < set(TRIPLES) and data.dev_overlap == 0
    assert in_rows(data) == sorted(x for x in TRIPLES if x[0] not in held)
    plain = prepare_data(PREFERENCES, config_for(train=write(tmp_path / "b.jsonl", TRIPLES)))
    assert data.hashes == plain.hashes


@pytest.mark.parametrize(
    ("rows", "dev", "message"),
    [
        (TRIPLES + [("a", " ", "b")] * 9, None, "9 have an empty field"),
        (TRIPLES + [(str(i), "a", "b" * 40) for i in range(20)], None, "longer than"),
        (TRIPLES, TRIPLES[:3], r"100\.0% of .* also stands"),
        (TRIPLES, [("да", "нет", "ну")], "vocabulary lacks"),
    ],
)
def test_data_that_would_mislead_is_refused(tmp_path, rows, dev, message):
    files = {
        "train": write(tmp_path / "a.jsonl", rows),
        "dev": dev and write(tmp_path / "b.csv", dev),
    }
    with pytest.raises(UserError, match=message):
        prepare_data(PREFERENCES, config_for(**files))


def test_other_keys_are_refused_until_data_columns_names_them(tmp_path):
    path = write(tmp_path / "a.jsonl", TRIPLES, ("ask", "good", "bad"))
    with pytest.raises(UserError, match=r"'bad', 'good', 'ask'.* prompt, chosen, rejected"):
        prepare_data(PREFERENCES, config_for(train=path))
    assert set(prepare_data(PREFERENCES, config_for(train=path, columns="ask,good,bad")).dev) < set(
        TRIPLES
    )


def test_a_trained_model_reads_its_dev_set_and_other_files_with_their_overlap(tmp_path):
    config = config_for(train=write(tmp_path / "a.jsonl", TRIPLES), max_overlap=0.5)
    data = prepare_data(PREFERENCES, config)
    model = Predictor(
        config, data.assets, None, Origin(tmp_path, (), data.hashes), corpus=data.corpus
    )
    dev, header = read_scored(PREFERENCES, model, "dev", None)
    assert (dev, header["data_hash"]) == (data.dev, data.hashes["dev"])
    other = write(tmp_path / "b.csv", [in_rows(data)[0], *dev[:3]])
    assert read_scored(PREFERENCES, model, "dev", other)[1]["train_overlap"] == 1 / 4
    config.data.dev_size = 7
    with pytest.raises(UserError, match="no longer the one"):
        read_scored(PREFERENCES, model, "dev", None)


def test_a_nested_field_is_the_same_json_from_any_format(tmp_path):
    fields = "question", "context", "answers"
    records = Records(fields, key=("context",), optional=("question",), nested=("answers",))
    rows = [("", f"at {i}", {"text": [str(i)], "start": [3]}) for i in range(20)]
    as_text = [(*row[:2], json.dumps(row[2])) for row in rows]
    for name, content in ("a.jsonl", rows), ("a.parquet", rows), ("a.csv", as_text):
        data = prepare_data(records, config_for(train=write(tmp_path / name, content, fields)))
        for _, context, answers in data.dev:
            assert answers == f'{{"start": ["3"], "text": ["{context[3:]}"]}}'
        assert len(data.dev) == 2 and len(in_rows(data)) == 18


def test_a_misspelt_field_is_refused():
    with pytest.raises(UserError, match="contxt"):
        Records(("question", "context"), key=("contxt",))


def test_a_table_of_paths_needs_no_vocabulary(tmp_path):
    images = Records(("path", "label"), not_text=("path", "label"))
    rows = [(f"photos/{i}.jpg", "ant" if i % 2 else "bee") for i in range(50)]
    config = config_for(train=write(tmp_path / "a.csv", rows, images.fields))
    data = prepare_data(images, config, encode=lambda _, train, __: (list(train.examples()), []))
    assert data.assets is None and len(data.dev) == 5
    assert sorted(data.train + data.dev) == sorted(rows)


def test_documents_are_the_lines_of_a_plain_file_or_the_texts_of_records(tmp_path):
    documents = Records(("text",))
    (tmp_path / "a.txt").write_text("one\ttwo\nthree\n")
    path = write(tmp_path / "b.jsonl", [("four\nfive", "A title of prose.")], ("text", "title"))
    files = documents.locate(config_for().data, f"{tmp_path / 'a.txt'},{path}")
    assert list(files) == [("one\ttwo",), ("three",), ("four\nfive",)]


@pytest.mark.parametrize(
    ("task", "fields", "details"),
    [
        (translation, ("fr", "en"), {"kind": "parallel text", "languages": ("fr", "en")}),
        (language_model, ("text", "url"), {"kind": "plain text"}),
        (classification, ("text", "label"), {"kind": "labelled text"}),
    ],
)
def test_a_plugin_registers_a_corpus_for_any_task(tmp_path, monkeypatch, task, fields, details):
    monkeypatch.setattr(plugins.CORPORA, "entries", dict(plugins.CORPORA.entries))
    rows = [(f"le {i}", f"the {i}" if task is translation else "ab"[i % 2]) for i in range(50)]
    own = config_for(train=write(tmp_path / "train.jsonl", rows, fields), source_lang="fr")
    own.data.target_lang = "en"

    def files(root, split):
        return root / "train.jsonl" if split == "train" else None

    transformer.register_corpus("mine", transformer.Corpus(files, **details))
    named = config_for(corpus="mine", dir=str(tmp_path))
    for config in named, own:
        splits.resolve(task.RECORDS, config.data)
        if task is classification:
            task.resolve(config)
    assert task.prepare(named).hashes == task.prepare(own).hashes
    assert not corpus_of(named.data).pinned
    with pytest.raises(UserError, match=r"needs records, so data\.corpus cannot be 'mine'"):
        splits.resolve(PREFERENCES, named.data)
