"""The rows of the paper's Table 3, scaled down to `multi30k_quick`, with three seeds each.

transformer sweep --config=configs/sweeps/table3_multi30k.py --workdir=runs/table3_multi30k
"""

import runpy

from ml_collections import ConfigDict

from transformer.config import load_config
from transformer.config.access import find_config
from transformer.sweeps import Sweep, seeds


def get_config() -> ConfigDict:
    return load_config("multi30k_quick")


def get_sweep() -> Sweep:
    rows = runpy.run_path(str(find_config("sweeps/table3")))["rows"]
    return rows(get_config(), depths=(1, 2, 6)) * seeds(3)
