"""Translation datasets from TensorFlow Datasets' builders, without TensorFlow, as plain text.

The pairs come straight from a builder's generators. TFDS's own writer needs TensorFlow for a split
above 1,000 MiB, and a file format that exists only on Linux.
"""

import contextlib
import dataclasses
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import tensorflow_datasets as tfds
import tree
from etils import epath
from tensorflow_datasets.core.download import Resource, checksums, extractor
from tensorflow_datasets.core.hashing import Hasher
from tensorflow_datasets.translate import wmt  # Its package registers WMT and its kin.

from transformer.console import log, with_progress
from transformer.data.corpora.downloads import Download, fetch
from transformer.data.records.files import one_line
from transformer.errors import UserError, require
from transformer.paths import plainly_named

SPLITS = {"train": "train", "validation": "dev", "dev": "dev", "test": "test"}
BUCKET_BITS = 6  # A split is sorted in 64 parts, each of which is held in memory in its turn.


@dataclasses.dataclass
class Archives:
    """What a builder asks of a `DownloadManager`. Each method maps over lists and dicts.

    TFDS's own needs TensorFlow to unpack, holds whole archives in memory, waits long for a network
    that is not there, and refuses a user's copy that differs from its pin.
    """

    manual_dir: Path  # Where the archives lie, under the builders' name for it.
    scratch: Path  # Where they are unpacked.
    pins: Mapping[str, Any]  # TFDS's checksums and file names, by URL.
    checked: set[str] = dataclasses.field(default_factory=set)

    def fetch(self, urls: Iterable[str]) -> None:
        """Fetches these archives at once, so that one message can list all that are missing."""
        new = [url for url in urls if url not in self.checked]
        fetch([self._pinned(url) for url in new])
        self.checked.update(new)

    def download(self, urls: Any) -> Any:
        return _for_each(self._download, urls)

    def extract(self, paths: Any) -> Any:
        return _for_each(lambda path: self._extract(_resource(path)), paths)

    def download_and_extract(self, urls: Any) -> Any:
        def one(url: Any) -> Path:
            method = url.extract_method if isinstance(url, Resource) else None
            return self._extract(Resource(path=self._download(url), extract_method=method))

        return _for_each(one, urls)

    def iter_archive(self, path: Any) -> Iterator[tuple[str, BinaryIO]]:
        resource = _resource(path)
        with Path(resource.path).open("rb") as file:
            yield from extractor.iter_archive(file, resource.extract_method)

    def _pinned(self, url: str) -> Download:
        pin = self.pins.get(url)
        name = (pin and pin.filename) or url.rstrip("/").rsplit("/", 1)[-1]
        return Download(url, pin and pin.checksum, self.manual_dir / name)

    def _download(self, url: Any) -> Path:
        url = url.url if isinstance(url, Resource) else url
        self.fetch([url])
        return self._pinned(url).path

    def _extract(self, resource: Any) -> Path:
        archive, method = Path(resource.path), resource.extract_method.name
        if method == "NO_EXTRACT":
            return archive
        folder = self.scratch / f"{method}.{archive.name}"  # Builders read the format from this.
        if folder.exists():
            return folder
        log.info(f"Unpacking {archive.name}.")
        try:
            for name, member in self.iter_archive(resource):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(member, file, 1 << 20)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # The disk is at fault, not the archive.
                raise
            raise UserError(
                f"{archive} is damaged or cut short ({str(error).splitlines()[0]}). "
                "Replace it, or delete it to have it downloaded."
            ) from None
        return folder


def _resource(path: Any) -> Any:
    return path if isinstance(path, Resource) else Resource(path=path)


def _for_each(f: Callable[[Any], Path], nested: Any) -> Any:
    return tree.map_structure(lambda one: epath.Path(f(one)), nested)


def export(name: str, root: Path, languages: tuple[str, str], folder: Path) -> None:
    """Writes the splits of a dataset into `folder`, from the archives that belong in `root`."""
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
    try:
        # Asked for an unknown name, `tfds.builder` would search community datasets as well.
        tfds.core.registered.imported_builder_cls(re.split("[/:]", name)[0])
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
    if not isinstance(builder, wmt.WmtTranslate):
        return []
    subsets = [wmt.DATASET_MAP[name] for names in builder.subsets.values() for name in names]
    source = builder.builder_config.language_pair[0]
    urls = {url for subset in subsets for url in subset.get_url(source)}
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
