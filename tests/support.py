"""Small configs, models and batches that tests share."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
from flax import linen as nn

from transformer.config import load_config, with_changes
from transformer.config.usage import unread_fields
from transformer.data.text.packing import pad
from transformer.models.config import model_config
from transformer.models.transformer import Transformer
from transformer.runs.metrics import read_metrics

PAD, BOS, EOS = 0, 1, 2
SMALL = {
    "model.d_model": 16,
    "model.d_ff": 32,
    "model.num_heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.dropout": 0.1,
    "optimizer.name": "adamw",
    "optimizer.schedule": "inverse_sqrt",
    "optimizer.warmup_steps": 4,
    "train.batch_tokens": 512,
    "train.steps": 6,
    "train.log_every": 2,
    "train.checkpoint_every": 3,
    "decode.beam_size": 1,
    "decode.extra_length": 0,
}


def trained_config():
    changes = {"train.steps": 300, "train.checkpoint_every": 100}
    return with_changes(load_config("tiny"), changes)


def small_config(**changes):
    """Trains in a second, once compiled. Fields go by `group__name`."""
    return with_changes(load_config("tiny"), SMALL | dotted(changes))


def small_flags(**changes):
    """The same, for the command line."""
    foreign = (
        unread_fields(small_config(**changes))
        if {"task", "model__architecture"} & set(changes)
        else ()
    )
    fields = {name: x for name, x in SMALL.items() if name not in foreign} | dotted(changes)
    return ["--config=tiny", *(f"--config.{name}={value}" for name, value in fields.items())]


def dotted(changes):
    return {name.replace("__", "."): value for name, value in changes.items()}


def random_model(vocab_size=24, layers=2, seed=0, **fields):
    """A Transformer in which no weight is left at 0 or 1."""
    fields = {"encoder_layers": layers, "decoder_layers": layers, "norm": "post"} | fields
    config = small_config(**{f"model.{name}": value for name, value in fields.items()})
    model, one = Transformer(model_config(config, vocab_size)), pad([[3]], 1, 1)
    return model, random_params(model, one, one, seed=seed)


def random_params(model, *inputs, seed=0):
    shapes = nn.unbox(jax.eval_shape(model.init, jax.random.key(0), *inputs))["params"]
    rng = np.random.default_rng(seed)

    def draw(path, x):
        centre = 1.0 if path[-1].key == "gain" else 0.0
        return jax.device_put(rng.normal(centre, 0.3, x.shape).astype(np.float32))

    return jax.tree.map_with_path(draw, shapes)


def sentences(lengths, vocab_size=24, seed=0):
    rng = np.random.default_rng(seed)
    return [[*rng.integers(3, vocab_size, n - 1).tolist(), EOS] for n in lengths]


def spawn(*argv, env=None, limit=None, **options):
    """`transformer ...` in a process of its own."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    command = [sys.executable, "-m", "transformer", *map(str, argv)]
    if limit:
        code = "import resource as r; r.setrlimit(r.{0}, ({1}, {1})); import transformer.__main__"
        command[1:3] = "-c", code.format(*limit)
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def start_pair(workdir, folders=(None, None), **changes):
    """Two hosts of one run, each started in its own folder."""
    flags = *small_flags(**changes), "--workdir", workdir, "--num-processes", 2
    flags += "--coordinator", f"127.0.0.1:{free_port()}"
    return [
        spawn("train", *flags, "--process-id", i, env=devices(1), cwd=folder)
        for i, folder in enumerate(folders)
    ]


def metrics_without_timings(run):
    timings = ("train/tokens_per_second", "train/share_of_peak", "train/peak_memory_gb")
    records = read_metrics(run / "metrics.jsonl")
    return [{name: x for name, x in record.items() if name not in timings} for record in records]


def assert_trees_close(a, b, atol=0.0, rtol=0.0):
    """A NaN is close to nothing, and empty trees or unequal shapes do not pass."""

    def compare(x, y):
        assert np.shape(x) == np.shape(y)
        np.testing.assert_allclose(x, y, rtol=rtol, atol=atol, equal_nan=False)

    assert jax.tree.leaves(a), "There is nothing to compare."
    jax.tree.map(compare, a, b)


def devices(count):
    """The environment of a process with so many CPU devices."""
    flags = f"--xla_force_host_platform_device_count={count}"
    return os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def loss_of(objective):
    """The objective's loss as a plain function of (params, batch, rng)."""
    return lambda *args: objective.apply(*args)[0]
