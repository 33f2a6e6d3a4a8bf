"""Where things that can be rebuilt are kept: downloads, tokenised corpora, compiled programs."""

import os
from pathlib import Path

import platformdirs

from transformer.paths import local_path


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, or under TRANSFORMER_CACHE_DIR where that is set."""
    root = os.environ.get("TRANSFORMER_CACHE_DIR") or platformdirs.user_cache_dir("transformer")
    return local_path(root).absolute() / name
