"""Finding the files of a SPEC, which is files, folders, globs and pipes joined by commas."""

import functools
import glob
import hashlib
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from transformer.data.records.files import COMPRESSED, without_compression
from transformer.data.store import cached
from transformer.errors import UserError, require
from transformer.paths import local_path

# What stands beside data in a folder, and is none.
NOT_DATA = re.compile(
    r"\..*|_SUCCESS|__\w+|(readme|licen[cs]e)(\.\w+)*|(dataset_infos?|state)\.json", re.IGNORECASE
)
SPLIT_NAMES = {"train": "training|train", "dev": "dev|validation|valid|val|eval", "test": "test"}


def of_split(data: ConfigDict, split: str) -> str | None:
    """Returns the SPEC that the config gives for a split, if it gives one."""
    require(split in SPLIT_NAMES, f"There is no split {split!r}. Choose dev or test.")
    return data[split]


def paths_of(spec: str) -> list[Path]:
    if paths := [local_path(part.strip()) for part in spec.split(",") if part.strip()]:
        return [rereadable(path) for path in paths]
    raise UserError(f"{spec!r} names no files. Give a file, a folder or a glob.")


def absolute(spec: str) -> str:
    """Returns the SPEC as seen from any folder, unless this one has a comma in its path."""
    paths = paths_of(spec)
    return ",".join(str(path if "," in str(path.absolute()) else path.absolute()) for path in paths)


def files_at(path: Path) -> list[Path]:
    """Returns the files that one path of a SPEC names, in order, or raises if there are none."""
    path = plain_or_compressed(path)
    files = [path] if path.is_file() else files_within(path)
    require(bool(files), f"There is no file {path}. Check the path.")
    return files


def files_within(path: Path) -> list[Path]:
    """Returns the files of a folder, at any depth, or those that a glob matches, by name."""
    root = next((folder for folder in (path, *path.parents) if folder.is_dir()), Path())
    pattern = "**/*" if root == path else str(path.relative_to(root))
    names = map(Path, glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    names_of_data = [x for x in names if not any(map(NOT_DATA.fullmatch, x.parts))]
    files = [root / name for name in sorted(names_of_data) if (root / name).is_file()]
    require(bool(files) or root != path, f"The folder {path} holds no files of data.")
    _refuse_mixed_splits(path, [file.relative_to(root) for file in files])
    return [file for file in files if plain_or_compressed(without_compression(file)) == file]


def plain_or_compressed(path: Path) -> Path:
    """Returns the file of this name, or else the first compressed form of it that exists."""
    forms = (Path(f"{path}{suffix}") for suffix in ("", *COMPRESSED, *map(str.upper, COMPRESSED)))
    return next((form for form in forms if form.is_file()), path)


def rereadable(path: Path) -> Path:
    """Returns the path, or for a pipe a copy in the cache, since data is read more than once."""
    if path.is_fifo() or path.is_socket() or str(path).startswith(("/dev/stdin", "/dev/fd/")):
        require(path.exists(), f"There is no file {path}. Check the path.")
        status = path.stat()
        return _copy_of(path, status.st_dev, status.st_ino)
    return path


@functools.cache
def _copy_of(path: Path, *identity: int) -> Path:
    with tempfile.TemporaryFile() as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        digest = hashlib.file_digest(copy, "sha256").hexdigest()
        name = "piped" + "".join(path.suffixes)

        def write(folder: Path) -> None:
            copy.seek(0)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(copy, file)

        return cached("pipe", [digest, name], write) / name


def _refuse_mixed_splits(path: Path, names: Sequence[Path]) -> None:
    """Refuses names that are the same up to their splits, as a.train.en and a.test2.en are."""
    by_start: dict[str, dict[str, Path]] = {}
    for split, words in SPLIT_NAMES.items():
        for name in names:
            text = name.as_posix().lower()
            if found := re.search(rf"(?<![a-z])({words})(?![a-z])", text):
                by_start.setdefault(text[: found.start()], {}).setdefault(split, name)
    for examples in by_start.values():
        require(
            len(set(examples.values())) < 2,
            f"{path} holds more than one split: {', '.join(map(str, examples.values()))}. Name the "
            "files of one, or a glob such as train*.",
        )
