"""The one training loop: open the run folder, then step, log, evaluate and save."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from transformer import files
from transformer.config.usage import unread_fields
from transformer.console import log, progress
from transformer.data.prepared import Data
from transformer.errors import Interrupted, require
from transformer.models.weights import count_parameters, unstack_layers
from transformer.paths import local_path
from transformer.plugins import TASKS
from transformer.runs.checkpoints import Notes
from transformer.runs.folder import RunFolder, weights_signature
from transformer.runs.metrics import MetricsLog, read_metrics
from transformer.runs.weights import Saver, restore, write_finished_run
from transformer.runtime import prepare_runtime
from transformer.tasks.evaluator import HostMap, on_one_host
from transformer.tasks.objective import Fitted
from transformer.training import hosts, memory, warm_start
from transformer.training.loader import BatchLoader
from transformer.training.mesh import make_mesh, sharding
from transformer.training.meter import Meter, profiled
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.parameters import initial_params
from transformer.training.resolve import resolved
from transformer.training.step import MetricSums, State, Trainer, trainer_for
from transformer.training.stopping import diverged, explained, stop_requests
from transformer.training.summary import SAMPLES

Listener = Callable[[dict[str, Any]], None]
_unstacked = jax.jit(functools.partial(unstack_layers, unstack=jnp.unstack))


def train_and_evaluate(
    config: ConfigDict, workdir: str | Path, on_metrics: Listener | None = None
) -> dict[str, float]:
    """Trains, or resumes, to the last step. Returns the last line of metrics.jsonl.

    `on_metrics` is given each line as it is logged, and can end the run by raising.
    """
    require(isinstance(config, ConfigDict), "Give a config from transformer.config.load_config.")
    folder = RunFolder(local_path(workdir))
    prepare_runtime()
    with hosts.fail_together():
        _train(config, folder, on_metrics)
    return (read_metrics(folder.metrics_path) or [{}])[-1]


def _train(asked: ConfigDict, folder: RunFolder, on_metrics: Listener | None) -> None:
    hosts.require_shared(folder.path)
    config = resolved(asked, folder)
    warm_start.warn_of_replaced(asked, config)
    mesh, task = make_mesh(config.mesh), TASKS[config.task]
    folder.check(config)
    with explained(config, folder.path), contextlib.ExitStack() as held:
        has_steps = config.train.steps not in folder.checkpoints.steps()
        if has_steps and "train.steps" not in unread_fields(config):
            memory.require_room(config, mesh)
        data = task.checked_data(config, warm_start.given_assets(config, folder))
        objective = task.objective(config, data.assets)
        signature = weights_signature(config, data.assets)
        hosts.require_same_data(data.hashes, signature["vocabulary"])
        if has_steps and not isinstance(objective, Fitted):  # Now the vocabulary counts too.
            objective.check(data.train)
            specs = trainer_for(objective, OptimizerSpec.of(config), mesh).specs
            memory.require_room(config, mesh, specs)
        if hosts.is_first():
            held.enter_context(folder.locked())
            folder.check(config, data.hashes)
            folder.checkpoints.recover()
        hosts.wait_for_all("opened")
        if step := max(folder.checkpoints.steps(), default=0):
            folder.check_signature(step, signature)
        if step == config.train.steps:
            log.info(f"The run in {folder.path} is already finished, at step {step:,}.")
        elif not isinstance(objective, Fitted):
            trainer = trainer_for(objective, OptimizerSpec.of(config), mesh)
            tokens = memory.micro_batch_tokens(config, trainer)
            config.train.micro_batch_tokens = min(hosts.from_each(tokens))
            Training(config, folder, data, trainer, on_metrics).run(step)
        elif hosts.is_first():
            params = objective.fit(data)
            dev, _ = _dev_scores(config, data, params, on_one_host)
            record, metrics = _data_record(data), _prefixed("dev", dev)
            write_finished_run(folder, config, data.assets, params, record, metrics, data.corpus)
        hosts.wait_for_all("finished")


@dataclasses.dataclass
class Training:
    """One process's stretch of training, from a checkpoint or from the start."""

    config: ConfigDict
    folder: RunFolder
    data: Data
    trainer: Trainer
    on_metrics: Listener | None
    metrics: MetricsLog | None = None  # Only the first host writes.

    def __post_init__(self) -> None:
        self.loader = BatchLoader(self.data.train, self.config, self.trainer.mesh)
        self.hyper = jax.device_put(hyperparameters(self.config), sharding(self.trainer.mesh))
        self.best = self.folder.checkpoints.best_score()
        self.saver = Saver(self.folder.checkpoints, self.config.train.keep_checkpoints)

    def run(self, first: int) -> None:
        devices = self.trainer.mesh.devices
        total = count_parameters(self.trainer.specs)
        frozen = sum(x.size for x in jax.tree.leaves(self.trainer.specs) if not x.is_trainable)
        log.info(
            f"{f'Resuming from step {first:,}' if first else 'Training'} in {self.folder.path}: "
            f"{total:,} parameters{f' ({frozen:,} frozen)' if frozen else ''} on "
            f"{devices.size} x {devices.flat[0].device_kind}, in {self.trainer.spec.dtype}."
        )
        with contextlib.ExitStack() as held:
            should_stop = held.enter_context(stop_requests())
            if hosts.is_first():
                data = self.data
                self.folder.describe(self.config, data.assets, _data_record(data), data.corpus)
                self.metrics = MetricsLog(self.folder.metrics_path, first)
                held.callback(self.metrics.close)
            held.callback(self.saver.wait)
            last = self._steps(first, should_stop)
            # A request during the last evaluation must still reach a sweep that would go on.
            stopped = last < self.config.train.steps or should_stop(last + 1)
        if stopped:
            raise Interrupted(f"Stopped and saved at step {last:,}. The same command resumes.")

    def _steps(self, first: int, should_stop: Callable[[int], bool]) -> int:
        train, began = self.config.train, time.perf_counter()
        take_step = self.trainer.compile(self.loader.batch(first), self.hyper)
        memory.require_room_for_compiled(self.config, self.trainer.mesh, take_step)
        state = jax.block_until_ready(self._initial_state(first))
        log.info(f"Compiled and ready in {time.perf_counter() - began:.1f} s.")
        sown = self.folder.checkpoints.notes(first).sown if first else {}
        meter = Meter(self.config, self.trainer, sown)
        with (
            progress("Training", train.steps, first) as advance,
            profiled(self.folder.path, first, train.profile_steps) as mark,
        ):
            for step in range(first + 1, train.steps + 1):
                state, output = take_step(state, self.loader.batch(step - 1), self.hyper)
                meter.add(output)
                mark(step, output.loss)
                stopping = should_stop(step)
                state, record = self._after_step(state, step, meter, stopping)
                advance(note=_note(record))
                if record and self.on_metrics:
                    self.on_metrics({"step": step, **record})
                if stopping:
                    break
        return step

    def _initial_state(self, step: int) -> State:
        if step:
            saved, like = self.folder.checkpoints.folder(step), self.trainer.abstract_state
            require(
                (saved / "training").is_dir(),
                f"{self.folder.path} holds weights only. To train them, give train.init_from that "
                "folder and --workdir a new one.",
            )
            return like.from_parts({k: restore(saved / k, x) for k, x in like.to_parts().items()})
        params = initial_params(self.trainer.objective, self.config.seed)
        if self.config.train.init_from:
            params, parent = warm_start.inherited_weights(self.config, params)
            if hosts.is_first():  # Its "best" or "last" may be another step tomorrow.
                self.folder.add_to_record({"parent": parent})
        return self.trainer.begin(params, self.hyper)

    def _after_step(
        self, state: State, step: int, meter: Meter, stopping: bool
    ) -> tuple[State, dict[str, float]]:
        """Logs, evaluates and saves, if due. Metrics come first: resuming cuts them back."""
        self.saver.check()
        train = self.config.train
        logs, evaluates, scheduled = (
            step % every == 0 or step == train.steps
            for every in (train.log_every, train.eval_every, train.checkpoint_every)
        )
        record: dict[str, float] = {}
        score, saves = None, scheduled or stopping
        if (logs or evaluates or saves) and state.diverged_at:
            raise diverged(int(state.diverged_at))
        if logs or evaluates:
            record = _prefixed("train", meter.lap(state.sums, step))
            zeros = MetricSums(*np.zeros(4, np.float32))
            state = state._replace(sums=jax.device_put(zeros, self.trainer.shardings.sums))
        if (evaluates or saves) and not _all_finite(state.params):
            raise diverged(step)
        if evaluates:
            with meter.paused():
                dev, samples = self._evaluate(state, step)
            record |= _prefixed("dev", dev)
            score = TASKS[self.config.task].signed_score(dev)
            if self.best is None or score >= self.best:
                self.best, saves = score, True
                if samples and hosts.is_first():
                    files.write_bytes(self.folder.path / SAMPLES, samples.encode())
        if record and self.metrics:
            self.metrics.write({"step": step, **record})
        if saves:
            signature = weights_signature(self.config, self.data.assets)
            notes = Notes(signature, score, scheduled, meter.sown_so_far())
            self.saver.save(step, state.to_parts(), notes)
        return state, record

    def _evaluate(self, state: State, step: int) -> tuple[dict[str, float], str]:
        params = hosts.to_one_device(_unstacked(state.weights))
        dev, samples = _dev_scores(self.config, self.data, params, hosts.host_map)
        if not np.isfinite(list(dev.values())).all():
            raise diverged(step)
        log.info(f"Step {step:,}: " + ", ".join(f"dev {k} {v:.4g}" for k, v in dev.items()))
        return dev, samples


def _dev_scores(
    config: ConfigDict, data: Data, params: Any, host_map: HostMap
) -> tuple[dict[str, float], str]:
    """Returns the task's metrics on dev, and a few of the model's outputs."""
    task = TASKS[config.task]
    predictor = task.predictor(config, data.assets, params, corpus=data.corpus)
    evaluator = predictor.evaluator()
    scores = evaluator.checked(evaluator.measure(data.dev, host_map))
    return {k: float(x) for k, x in scores.report.items() if k in task.metrics}, scores.samples


def _data_record(data: Data) -> dict[str, Any]:
    """Returns what run.json says of the data."""
    return {"data_hashes": data.hashes, "dev_overlap": data.dev_overlap}


def _prefixed(group: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{group}/{name}": value for name, value in metrics.items()}


@jax.jit
def _all_finite(params: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(params)]).all()


def _note(record: dict[str, float]) -> str | None:
    if not record:
        return None
    share = record.get("train/share_of_peak")
    note = f"loss {record['train/loss']:.3f}  {record['train/tokens_per_second']:,.0f} tokens/s"
    return note + (f"  {share:.0%} of peak" if share else "")
