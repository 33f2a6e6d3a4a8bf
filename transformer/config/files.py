"""Config files: Python modules with a `get_config()`, named by a path or as a preset."""

import contextlib
import re
import runpy
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer import plugins
from transformer.config.access import default_config, no_such_field
from transformer.errors import UserError, nearest

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the repository's configs/ inside the package.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | Path) -> Path:
    """Returns the file that a path, or a preset's name such as "tiny", stands for."""
    presets = [path.relative_to(PRESETS).with_suffix("") for path in PRESETS.rglob("*.py")]
    preset = str(name).removeprefix("configs/").removesuffix(".py")
    if Path(name).is_file():
        return Path(name)
    if Path(preset) in presets and str(name) in (preset, f"configs/{preset}.py"):
        return PRESETS / f"{preset}.py"
    known = sorted(path.as_posix() for path in presets)
    raise UserError(f"{name} is neither a config file nor a preset. {nearest(preset, known)}")


def call_config(name: str | Path, function: str) -> Any:
    """Runs a config file and returns what its `function()` gives."""
    path = find_config(name)
    # Its plug-ins may lie in either folder. The first is where --plugin will look for them.
    plugins.search_also(Path.cwd(), path.parent)
    with _blamed_on(path):
        definitions = runpy.run_path(str(path))
        if function not in definitions:
            raise UserError(f"{path} defines no {function}().")
        return definitions[function]()


def load_config(name: str | Path) -> ConfigDict:
    """Returns the config of a file or a preset."""
    config = call_config(name, "get_config")
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() in {name} must return the config.")
    return config


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """Turns what a config file raises into a message, since it is the user's to mend."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        cause = " ".join(str(error.args[0] if isinstance(error, KeyError) else error).split())
        if unknown := re.search('Key "(.+?)" does not exist', cause):  # Then it lists every field.
            cause = no_such_field(unknown[1], default_config())
        raise UserError(f"{path}{lines[-1] if lines else ''}: {cause}") from error
