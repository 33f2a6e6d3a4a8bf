"""Files pinned by URL and SHA-256, fetched once. A file that is already there needs no network."""

import concurrent.futures
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pooch

from transformer.console import log
from transformer.errors import UserError

SECONDS_TO_ANSWER = 12
WITHOUT_DATA = "To train on the built-in corpus instead: transformer train --config=tiny"


class Download(NamedTuple):
    url: str
    sha256: str | None
    path: Path


def fetch(downloads: Sequence[Download]) -> None:
    """Makes sure that every file is at its path."""
    for url, sha256, path in downloads:
        if path.is_file():
            if sha256 and pooch.file_hash(str(path)) != sha256:
                log.warning(f"{path} differs from the published file. Delete it to get that one.")
            continue
        try:
            _reach(url)
            log.info(f"Downloading {url} to {path.parent}")
            pooch.get_logger().setLevel("WARNING")
            downloader = pooch.HTTPDownloader(timeout=60, chunk_size=1 << 20)
            pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader)
        except (OSError, ValueError) as error:
            missing = "".join(f"  {d.url}\n" for d in downloads if not d.path.is_file())
            raise UserError(
                f"Cannot download {path.name}: {_cause(error)}. Put these files in {path.parent}, "
                f"or set data.dir to where you keep corpora:\n{missing}{WITHOUT_DATA}"
            ) from None


def _reach(url: str) -> None:
    """Raises unless the server answers in time. A socket's limit omits the name's look-up."""
    answer: concurrent.futures.Future[object] = concurrent.futures.Future()

    def ask() -> None:
        try:
            downloader = pooch.HTTPDownloader(timeout=SECONDS_TO_ANSWER)
            answer.set_result(downloader(url, None, None, check_only=True))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    answer.result(SECONDS_TO_ANSWER)


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if not isinstance(error, OSError):
        return "what came does not have the pinned SHA-256"
    return error.strerror or "no network, or the server does not answer"
