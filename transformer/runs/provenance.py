"""What run.json records about the software and the machine."""

import importlib.metadata
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer import plugins
from transformer.config import flatten

PACKAGES = ("transformer", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "sentencepiece")
SOURCE = Path(__file__).parents[2]


def provenance(config: ConfigDict) -> dict[str, Any]:
    found = {
        name: next(iter(importlib.metadata.distributions(name=name)), None) for name in PACKAGES
    }
    return {
        "python": platform.python_version(),
        "packages": {name: package.version for name, package in found.items() if package},
        "plugins": plugins.used_by(flatten(config)),
        "git_commit": _commit(),
        "devices": [device.device_kind for device in jax.devices()],
        "hosts": jax.process_count(),
    }


def _commit() -> str | None:
    """Returns the commit of the checkout that this code is in, with "-dirty" after changes."""
    if not ((SOURCE / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40"]
    return (
        subprocess.run(command, cwd=SOURCE, capture_output=True, text=True).stdout.strip() or None
    )
