"""Translation datasets from TensorFlow Datasets' builders, without TensorFlow, as plain text.

The pairs come straight from a builder's generators. TFDS's own writer needs TensorFlow for a split
above 1,000 MiB, and a file format that exists only on Linux.
"""

import contextlib
import importlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from transformer.console import log
from transformer.data.records.lines import one_line, with_progress
from transformer.data.store import cached, stamp
from transformer.errors import UserError, require
from transformer.paths import plainly_named

SPLITS = {"train": "train", "validation": "dev", "dev": "dev", "test": "test"}
BUCKET_BITS = 6  # A split is sorted in 64 parts, each of which is held in memory in its turn.


def languages_in(name: str) -> tuple[str, ...]:
    """Returns the pair in a name such as wmt14_translate/de-en or ted_hrlr_translate/pt_to_en."""
    match = re.search(r"/([a-z]{2,3})(?:-|_to_)([a-z]{2,3})(:.*)?$", name)
    return match.group(1, 2) if match else ()


def files(name: str, languages: tuple[str, str], root: Path, split: str) -> Path | None:
    """Returns the prefix of a split's files, if any. The archives lie in a folder of its name."""
    archives = root / _dataset(name)

    def key() -> object:
        stamps = [(path.name, stamp(path)) for path in sorted(archives.glob("*")) if path.is_file()]
        return name, sorted(languages), stamps

    built = cached("tfds", key(), lambda folder: _export(name, archives, languages, folder))
    # Downloading changes the key, so the same files are entered under the new one too.
    folder = cached(
        "tfds",
        key(),
        lambda folder: shutil.copytree(built, folder, copy_function=os.link, dirs_exist_ok=True),
    )
    return folder / split if (folder / f"{split}.{languages[0]}").exists() else None


def _dataset(name: str) -> str:
    """Returns a dataset's name without its config and its version."""
    return re.split("[/:]", name)[0]


def _export(name: str, root: Path, languages: tuple[str, str], folder: Path) -> None:
    from tensorflow_datasets.core.download import checksums

    from transformer.data.corpora.archives import Archives

    (folder / "scratch").mkdir()
    with plainly_named(folder / "scratch") as scratch:
        builder = _builder(name, scratch, languages)
        archives = Archives(root, scratch, checksums.get_all_url_infos() | builder.url_infos)
        archives.fetch(_wmt_urls(builder))
        log.info(f"Building {name} with TensorFlow Datasets. This is done once.")
        try:
            for split, examples in _generators(builder, archives).items():
                if split in SPLITS:
                    ranked = _ranked(examples, split, shuffled=not builder.info.disable_shuffling)
                    paths = {side: folder / f"{SPLITS[split]}.{side}" for side in languages}
                    count = _write_sorted(with_progress(ranked, f"Reading {split}"), paths, scratch)
                    require(count > 0, f"The files in {root} hold no {split} pairs of {name}.")
        except (AssertionError, ImportError, FileNotFoundError, ValueError) as error:
            raise UserError(f"Cannot build {name} from the files in {root}: {error}") from None
    shutil.rmtree(folder / "scratch")


def _builder(name: str, folder: Path, languages: tuple[str, str]) -> Any:
    import tensorflow_datasets as tfds

    importlib.import_module("tensorflow_datasets.translate")  # Registers WMT and its kin.
    try:
        # Asked for an unknown name, `tfds.builder` would search community datasets as well.
        tfds.core.registered.imported_builder_cls(_dataset(name))
        builder = tfds.builder(name, data_dir=folder)
        features = builder.info.features
    except (tfds.core.registered.DatasetNotFoundError, ValueError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(
            f"TensorFlow Datasets cannot load {name!r}: {cause} "
            "Name a dataset and its config, as in tfds:wmt14_translate/de-en."
        ) from None
    if not set(languages) <= set(features.keys()):
        raise UserError(
            f"{name} has {', '.join(features.keys())}, not {' and '.join(languages)}. "
            "Set data.source_lang and data.target_lang to two of these."
        )
    return builder


def _wmt_urls(builder: Any) -> list[str]:
    """Returns the archives of a WMT builder, which alone names them beforehand."""
    from tensorflow_datasets.translate import wmt

    if not isinstance(builder, wmt.WmtTranslate):
        return []
    subsets = [wmt.DATASET_MAP[name] for names in builder.subsets.values() for name in names]
    urls = {
        url for subset in subsets for url in subset.get_url(builder.builder_config.language_pair[0])
    }
    return sorted(urls & builder.url_infos.keys())


def _generators(builder: Any, archives: Any) -> dict[str, Iterable[tuple[Any, Any]]]:
    """Returns each split's keys and examples. Older builders give a generator's arguments."""
    splits = builder._split_generators(archives)
    if isinstance(splits, dict):
        return splits
    return {split.name: builder._generate_examples(**split.gen_kwargs) for split in splits}


def _ranked(
    examples: Iterable[tuple[Any, Any]], split: str, *, shuffled: bool
) -> Iterator[tuple[int, Any]]:
    """Yields each example with the 128-bit number by which TFDS would sort it.

    A run's batches and the hash of its data depend on this order, so it must never change.
    """
    from tensorflow_datasets.core.hashing import Hasher

    hasher = Hasher(salt=split)
    for place, (key, example) in enumerate(examples):
        if shuffled:
            yield hasher.hash_key(key), example
        else:
            yield key if isinstance(key, int) else place, example


def _write_sorted(ranked: Iterable[tuple[int, Any]], paths: dict[str, Path], scratch: Path) -> int:
    """Writes a file for each language, in the order of the ranks. Returns the number of pairs."""
    buckets = [scratch / f"bucket{number}" for number in range(1 << BUCKET_BITS)]
    with contextlib.ExitStack() as held:
        spills = [held.enter_context(bucket.open("wb")) for bucket in buckets]
        for rank, example in ranked:
            source, target = (_line(example[language]) for language in paths)
            spills[rank >> (128 - BUCKET_BITS)].write(f"{rank:032x}\0{source}\0{target}\n".encode())
    count = 0
    for bucket in buckets:
        with bucket.open("rb") as spill:
            records = [line[:-1].split(b"\0") for line in sorted(spill)]
        bucket.unlink()
        for side, path in enumerate(paths.values(), 1):
            with path.open("ab") as file:
                file.writelines(record[side] + b"\n" for record in records)
        count += len(records)
    return count


def _line(text: str | bytes) -> str:
    return one_line(text.decode() if isinstance(text, bytes) else text).replace("\0", " ")
