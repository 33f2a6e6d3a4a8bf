"""Whatever goes wrong on one host, every host says so and exits, and none is left waiting."""

import signal
import subprocess
import sys
import time

import pytest

from tests.support import devices, free_port, small_flags, start_pair


def errors_of(processes):
    try:
        errors = [process.communicate(timeout=120)[1].decode() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [2, 2], errors
    assert not any("Traceback" in error for error in errors)
    return errors


def two_folders(tmp_path):
    folders = tmp_path / "first", tmp_path / "second"
    for folder in folders:
        folder.mkdir()
    return folders


def test_hosts_that_do_not_share_the_workdir_are_refused_before_any_work(tmp_path):
    for error in errors_of(start_pair("run", two_folders(tmp_path))):
        assert "do not share run" in error and "shared file system" in error
        assert "Vocabulary" not in error
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_hosts_with_other_copies_of_the_data_are_refused(tmp_path):
    folders = two_folders(tmp_path)
    for folder in folders:
        lines = (f"{folder.name} {i}\tZeile {i}\n" for i in range(50))
        (folder / "pairs.tsv").write_text("en\tde\n" + "".join(lines))
    for error in errors_of(start_pair(tmp_path / "run", folders, data__train="pairs.tsv")):
        assert "Process 1 has other training data" in error


FAULTS = {
    "the first host finds the folder locked": (
        0,
        "lock = filelock.FileLock(f'{workdir}/.lock'); lock.acquire()",
        "Another process is training",
    ),
    "the first host's disk fills in training": (
        0,
        "MetricsLog.write = full",
        "The disk is full",
    ),
    "the second host has more devices": (
        1,
        "jax.config.update('jax_num_cpu_devices', 2)",
        "from 1 to 2 devices each",
    ),
    "the second host cannot save": (1, "weights._check_room = full", "The disk is full"),
    "the second host's GPU does not start": (
        1,
        "runtime._has_cuda_and_no_choice = runtime._has_nvidia_gpu = lambda: True",
        "CUDA plugin did not start",
    ),
}


def start_with_fault(workdir, host, fault):
    """Two hosts, of which one first runs the line of Python in `fault`."""
    code = """
import signal, sys, time, filelock, jax
from transformer import runtime
from transformer.cli.main import main
from transformer.tasks.translation import data as pairs
from transformer.runs import weights
from transformer.runs.metrics import MetricsLog
def full(*_): raise OSError(28, "No space left on device")
workdir = sys.argv[-1]
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
{}
main()
"""
    flags = ["train", *small_flags(), f"--coordinator=127.0.0.1:{free_port()}", "--num-processes=2"]
    return [
        subprocess.Popen(
            [
                *(sys.executable, "-c", code.format(fault if i == host else ""), *flags),
                *(f"--process-id={i}", "--workdir", workdir),
            ],
            env=devices(1),
            stderr=subprocess.PIPE,
        )
        for i in range(2)
    ]


QUICK, *SLOW = FAULTS


@pytest.mark.parametrize("name", [QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW)])
def test_an_error_on_one_host_ends_both(tmp_path, name):
    host, fault, message = FAULTS[name]
    assert all(message in error for error in errors_of(start_with_fault(tmp_path, host, fault)))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_both_while_one_still_builds_its_corpus(tmp_path, number):
    slow = "pairs.prepare = lambda *_: print('building', file=sys.stderr) or time.sleep(100)"
    builder, waiter = start_with_fault(tmp_path, 0, slow)
    assert any(b"building" in line for line in builder.stderr)
    time.sleep(2)  # For the other to find its corpus in the cache, and wait.
    waiter.send_signal(number)
    try:
        assert waiter.wait(60) == 130 and builder.wait(60) in (2, 130)
    finally:
        builder.kill()
        waiter.kill()
