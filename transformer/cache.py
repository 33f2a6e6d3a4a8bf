"""Where things that can be rebuilt are kept: downloads, tokenised corpora, compiled programs."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, or under TRANSFORMER_CACHE_DIR where that is set."""
    root = os.environ.get("TRANSFORMER_CACHE_DIR") or platformdirs.user_cache_dir("transformer")
    return Path(root).expanduser().absolute() / name


def keep_compiled_programs() -> None:
    """Turns on JAX's compilation cache, unless the user has set up their own."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
