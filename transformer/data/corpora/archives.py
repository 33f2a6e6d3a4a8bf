"""The archives of a TensorFlow Datasets builder: found or downloaded, and unpacked."""

import dataclasses
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import tree
from etils import epath
from tensorflow_datasets.core.download import Resource, extractor

from transformer.console import log
from transformer.data.corpora.downloads import Download, fetch
from transformer.errors import UserError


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
