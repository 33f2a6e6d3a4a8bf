"""python train.py --config=configs/base.py [--workdir=DIR] [--config.model.d_model=256 ...]"""

import sys

from transformer.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
