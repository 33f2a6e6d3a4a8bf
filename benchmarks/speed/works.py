"""What is timed, on each kind of device."""

from pathlib import Path
from typing import Any, NamedTuple

OURS = "transformer"
SIZES = {
    "toy": {"d_model": 16, "d_ff": 32, "num_heads": 2, "layers": 1, "vocab_size": 2048},
    "tiny": {"d_model": 128, "d_ff": 256, "num_heads": 4, "layers": 4, "vocab_size": 9728},
    "base": {"d_model": 512, "d_ff": 2048, "num_heads": 8, "layers": 6, "vocab_size": 32_768},
    "big": {"d_model": 1024, "d_ff": 4096, "num_heads": 16, "layers": 6, "vocab_size": 32_768},
}
EVEN = 32  # Tokens in every sentence of the even work, with the end of sentence.
BEAMS = 4

# The model, tokens a step, the sentences' lengths, and steps in each timed window.
TRAINING = {
    "cuda": [
        ("base", 24_576, "even", 20),
        ("big", 24_576, "even", 10),
        ("base", 24_576, "real", 20),
        ("base", 4096, "even", 50),
        ("tiny", 8192, "even", 100),
    ],
    "cpu": [
        ("base", 1024, "even", 1),
        ("tiny", 2048, "even", 5),
        ("base", 1024, "real", 1),
        ("tiny", 256, "even", 20),
        ("big", 1024, "even", 1),
    ],
}
DECODING_BATCHES = {"cuda": (1, 64, 512), "cpu": (1, 32)}


class Job(NamedTuple):
    """One system on one work: `module.measure(**options)`, in a process of its own."""

    work: str
    system: str
    module: str
    options: dict[str, Any]


def training(device: str) -> list[Job]:
    jobs = []
    for size, tokens, lengths, window in TRAINING[device]:
        work = f"train {size}, {tokens:,} tokens, {lengths}"
        options = {"size": size, "tokens": tokens, "lengths": lengths, "window": window}
        peer = options | {"bfloat16": device == "cuda"}
        jobs += [
            Job(work, OURS, "train_ours", options),
            Job(work, "PyTorch eager", "train_torch", peer),
            Job(work, "torch.compile", "train_torch", peer | {"compiled": True}),
        ]
        if device == "cpu":
            half = peer | {"bfloat16": True}
            jobs.append(Job(work, "PyTorch eager, bfloat16", "train_torch", half))
        elif (size, tokens, lengths, window) == TRAINING[device][0]:
            portable = options | {"kernels": "auto"}
            jobs.append(Job(work, f"{OURS}, without Hopper kernels", "train_ours", portable))
    return jobs


def rehearsal(job: Job) -> Job:
    """A GPU's job, at a size that only shows whether it runs. It keeps its name."""
    small = {"size": "toy", "tokens": 256, "window": 1, "batch": 2}
    return job._replace(options={name: small.get(name, x) for name, x in job.options.items()})


def decoding(device: str, runs: list[Path]) -> list[Job]:
    works: dict[str, dict[str, Any]] = {
        f"translate base, {batch} even": {"name": "even", "batch": batch}
        for batch in DECODING_BATCHES[device]
    }
    for i, run in enumerate(runs):
        works[f"translate {run.name}, a real file"] = {"name": f"real{i}"}
    systems = [OURS, "CTranslate2", "transformers", *["CTranslate2 int8"] * (device == "cpu")]
    return [
        Job(work, system, "translate", options | {"system": system})
        for work, options in works.items()
        for system in systems
    ]
