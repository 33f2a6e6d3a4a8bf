#!/usr/bin/env bash
# Everything that needs a Hopper GPU: the kernels' tests, the Multi30k recipes, and the speed tables.
#   TRANSFORMER_DATA_DIR=CORPORA benchmarks/gpu.sh [WORKDIR]
set -euo pipefail
runs=${1:-runs/gpu}

python -m pytest tests/ops/test_hopper.py

recipe() {
  local run=$runs/$1
  shift
  python train.py --workdir="$run" --config.model.kernels=hopper "$@"
  python -m transformer evaluate "$run" --split test
}
time recipe multi30k_minute --config=configs/multi30k_minute.py
for seed in 0 1 2; do
  recipe "multi30k_$seed" --config=configs/multi30k.py --config.seed=$seed
done

python -m benchmarks.speed --output "$runs/speed.md" \
  --real "$runs/multi30k_0" "$TRANSFORMER_DATA_DIR/multi30k/tok/test_2016_flickr.lc.norm.tok.en"
