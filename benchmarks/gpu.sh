#!/usr/bin/env bash
# Everything that needs a Hopper GPU, in parts of under 8 minutes each, the most valuable first.
#
#   TRANSFORMER_DATA_DIR=CORPORA benchmarks/gpu.sh [--logs DIR] [--rehearse] [--list] [PART...]
#
# With no PART, all of them run. Each stands alone and writes DIR/PART.log, and one that fails does
# not stop the next. --rehearse runs the same commands at a tiny size on a CPU.
set -uo pipefail

PARTS=(kernels train_base search memory multi30k shakespeare train_big minute train_real train_small seeds)
LIMIT=${LIMIT:-465} # Seconds for a part.
PYTHON=${PYTHON:-python}

kernels() {
  # On another jax or another card the tests would skip, which is no pass.
  [ -n "$rehearse" ] || "$PYTHON" -c '
from transformer.ops.dispatch import device_offers
assert device_offers() == "hopper", "The kernels need a Hopper GPU and a jax in CHECKED_JAX."'
  "$PYTHON" -m pytest -v --tb=short tests/ops/test_hopper.py ${rehearse:+-k norm}
}
train_base() { speed --together 4 --only 'train base, 24,576 tokens, even'; }
train_big() { speed --together 3 --only 'train big'; }
train_real() { speed --together 3 --only 'train base.*real'; }
train_small() { speed --together 3 --only 'train (base, 4,096|tiny)'; }
search() { speed --together 3 --only 'translate base'; }
memory() { "$PYTHON" -m benchmarks.plans --measure $rehearse; }
multi30k() { recipe multi30k 0 test; }
shakespeare() { recipe shakespeare 0 dev; }
seeds() { recipe multi30k 1 test && recipe multi30k 2 test; }
minute() {
  time recipe multi30k_minute 0 test
  local file=$TRANSFORMER_DATA_DIR/multi30k/tok/test_2016_flickr.lc.norm.tok.en
  speed --together 3 --only 'a real file' --real "$runs/multi30k_minute_0" "$file"
}

speed() { "$PYTHON" -m benchmarks.speed ${rehearse:---device=cuda} "$@"; }

# recipe CONFIG SEED SPLIT: trains a preset and scores it.
recipe() {
  local run=$runs/$1_$2 small=()
  [ -z "$rehearse" ] || small=(
    --config.model.{d_model=16,d_ff=32,num_heads=2,decoder_layers=1}
    --config.train.{steps=2,batch_tokens=256}
  )
  [ -z "$rehearse" ] || [ "$1" = shakespeare ] ||
    small+=(--config.model.encoder_layers=1 --config.decode.{beam_size=1,extra_length=0})
  "$PYTHON" train.py --config="configs/$1.py" --config.seed="$2" --workdir="$run" "${small[@]}" &&
    "$PYTHON" -m transformer evaluate "$run" --split "$3"
}

# The body of one part, in a process of its own so that it can be given a limit.
run_part() {
  set -e
  if [ -n "$rehearse" ]; then
    export JAX_PLATFORMS=cpu
  else
    nvidia-smi
    "$PYTHON" -c 'import jax; print("jax", jax.__version__, jax.devices("cuda"))'
  fi
  "$1"
}

logs=runs/gpu rehearse='' chosen=()
while [ $# -gt 0 ]; do
  case $1 in
    --logs) logs=${2:?--logs needs a folder} && shift ;;
    --rehearse) rehearse=$1 ;;
    --list) printf '%s\n' "${PARTS[@]}" && exit ;;
    *) chosen+=("$1") ;;
  esac
  shift
done
[ ${#chosen[@]} -gt 0 ] || chosen=("${PARTS[@]}")
for part in "${chosen[@]}"; do
  if [[ " ${PARTS[*]} " != *" $part "* ]]; then
    echo "Error: There is no part $part. Choose from ${PARTS[*]}, and give a folder as --logs DIR." >&2
    exit 2
  fi
done

mkdir -p "$logs" && logs=$(realpath "$logs") || exit
TRANSFORMER_DATA_DIR=$(realpath "${TRANSFORMER_DATA_DIR:?must name the folder of corpora}") || exit
cd "$(dirname "$0")/.." || exit
runs=$(mktemp -d) # Always new, so that no part reports on an earlier training.
trap 'rm -rf "$runs"' EXIT
export -f run_part speed recipe "${PARTS[@]}"
export rehearse runs PYTHON TRANSFORMER_DATA_DIR PYTHONUNBUFFERED=1

failed=0 summary=()
for part in "${chosen[@]}"; do
  began=$SECONDS
  timeout --kill-after=10 "$LIMIT" bash -c 'run_part "$0"' "$part" </dev/null 2>&1 | tee "$logs/$part.log"
  case ${PIPESTATUS[0]} in
    0) result=passed ;;
    124 | 137) result='ran out of time' failed=1 ;;
    *) result=FAILED failed=1 ;;
  esac
  summary+=("$part: $result, $((SECONDS - began)) s")
  echo "${summary[-1]}" >>"$logs/$part.log"
done
printf '%s\n' '' "${summary[@]}"
exit $failed
