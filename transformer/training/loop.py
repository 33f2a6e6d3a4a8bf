"""The one training loop: open the run folder, then step, log, evaluate and save."""

import collections
import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from transformer import files
from transformer.console import log, progress
from transformer.errors import Interrupted, require
from transformer.models.stacking import stack_layers, unstack_layers
from transformer.paths import local_path
from transformer.runs import arrays
from transformer.runs.checkpoints import Notes
from transformer.runs.creation import write_finished_run
from transformer.runs.folder import RunFolder, meaning
from transformer.runs.metrics import MetricsLog, read_metrics
from transformer.runs.provenance import provenance
from transformer.runtime import prepare_runtime
from transformer.tasks import find_task
from transformer.tasks.task import Examples, Fitted, Measured, Predictor, profile_of
from transformer.training import (
    capacity,
    coordination,
    failures,
    host_checks,
    hosts,
    snapshots,
    warm_start,
)
from transformer.training.initial import initial_params
from transformer.training.layout import count_parameters
from transformer.training.loader import BatchLoader
from transformer.training.memory import default_micro_batch
from transformer.training.mesh import make_mesh, sharding
from transformer.training.optimizer import Hyperparameters, OptimizerSpec
from transformer.training.profile import profiled
from transformer.training.resolve import resolved
from transformer.training.step import MetricSums, State, Trainer, trainer_for
from transformer.training.stopping import stop_requests
from transformer.training.summary import SAMPLES
from transformer.training.throughput import Throughput

AHEAD = 2  # Steps queued on the device while the host prepares the next batch.

Listener = Callable[[dict[str, Any]], None]


def train_and_evaluate(
    config: ConfigDict, workdir: str | Path, on_metrics: Listener = lambda _: None
) -> dict[str, float]:
    """Trains, or resumes, to the last step. Returns the last line of metrics.jsonl.

    `on_metrics` is given each line as it is logged, and can end the run by raising.
    """
    require(
        isinstance(config, ConfigDict), "Give a config, as transformer.config.load_config does."
    )
    folder = RunFolder(local_path(workdir))
    prepare_runtime()
    with coordination.fail_together():
        _train(config, folder, on_metrics)
    return (read_metrics(folder.metrics_path) or [{}])[-1]


def _train(asked: ConfigDict, folder: RunFolder, on_metrics: Listener) -> None:
    host_checks.require_shared(folder.path)
    config = resolved(asked, folder)
    warm_start.warn_of_replaced(asked, config)
    mesh = make_mesh(config.mesh)
    folder.check(config)
    with failures.explained(config, folder.path), contextlib.ExitStack() as held:
        task = find_task(config.task)
        has_steps = config.train.steps not in folder.checkpoints.steps()
        if has_steps and config.model.architecture != "ngram":
            capacity.require_room(config, mesh, capacity.least_parameters(config))
        examples = task.prepare(config, warm_start.given_vocabulary(config, folder))
        objective = task.objective(config, examples.vocabulary)
        host_checks.require_same_data(examples.hashes, examples.vocabulary.fingerprint)
        if has_steps and not isinstance(objective, Fitted):  # Now the vocabulary counts too.
            axes = trainer_for(objective, OptimizerSpec.of(config), mesh).axes
            capacity.require_room(config, mesh, count_parameters(axes))
        if hosts.is_first():
            held.enter_context(folder.locked())
            folder.check(config, examples.hashes)
            folder.checkpoints.recover()
        coordination.wait_for_all("opened")
        step = max(folder.checkpoints.steps(), default=0)
        if step:
            recorded = folder.checkpoints.notes(step).meaning
            folder.check_meaning(recorded, meaning(config, examples.vocabulary))
        if step == config.train.steps:
            log.info(f"The run in {folder.path} is already finished, at step {step:,}.")
        elif isinstance(objective, Fitted):
            _fit(config, folder, examples, objective)
        else:
            trainer = trainer_for(objective, OptimizerSpec.of(config), mesh)
            if config.train.micro_batch_tokens is None:
                fitting = default_micro_batch(config, trainer)
                config.train.micro_batch_tokens = min(hosts.from_each(fitting))
            Run(config, folder, examples, trainer, on_metrics).train(step)
        coordination.wait_for_all("finished")


def _fit(config: ConfigDict, folder: RunFolder, examples: Examples, counted: Fitted) -> None:
    if hosts.is_first():
        params = counted.fit(examples)
        predictor = _predictor(config, examples, params)
        dev = {f"dev/{name}": x for name, x in predictor.measure(examples.dev).metrics.items()}
        record, corpus = _data_record(examples), profile_of(examples)
        write_finished_run(folder, config, examples.vocabulary, params, record, dev, corpus)


def _data_record(examples: Examples) -> dict[str, Any]:
    """Returns what run.json says of the data."""
    return {"data_hashes": examples.hashes, "dev_overlap": getattr(examples, "dev_overlap", None)}


def _predictor(config: ConfigDict, examples: Examples, params: Any) -> Predictor:
    predictor = find_task(config.task).predictor(config, examples.vocabulary, params)
    predictor.corpus = profile_of(examples)
    return predictor


class Run:
    """One process's stretch of training, from a checkpoint or from the start."""

    def __init__(
        self,
        config: ConfigDict,
        folder: RunFolder,
        examples: Examples,
        trainer: Trainer,
        on_metrics: Listener,
    ) -> None:
        self.config, self.folder, self.examples = config, folder, examples
        self.task, self.trainer, mesh = find_task(config.task), trainer, trainer.mesh
        self.feed = BatchLoader(examples.train, config, mesh)
        self.numbers = jax.device_put(Hyperparameters.of(config), sharding(mesh))
        self.throughput = Throughput(config, trainer)
        self.best = folder.checkpoints.best_merit()
        self.saver, self.on_metrics = arrays.Saver(), on_metrics

    def train(self, first: int) -> None:
        devices = self.trainer.mesh.devices
        log.info(
            f"{f'Resuming from step {first:,}' if first else 'Training'} in {self.folder.path}: "
            f"{count_parameters(self.trainer.axes):,} parameters on "
            f"{devices.size} x {devices.flat[0].device_kind}, in {self.trainer.recipe.dtype}."
        )
        with contextlib.ExitStack() as held:
            should_stop, write = held.enter_context(stop_requests()), lambda _: None
            if hosts.is_first():
                record = provenance() | _data_record(self.examples)
                corpus = profile_of(self.examples)
                self.folder.describe(self.config, self.examples.vocabulary, record, corpus)
                metrics = MetricsLog(self.folder.metrics_path, first)
                write = held.enter_context(metrics).write
            held.callback(self.saver.wait)
            last = self._steps(first, write, should_stop)
            # A request during the last evaluation must still reach a sweep that would go on.
            stopped = last < self.config.train.steps or should_stop(last + 1)
        if stopped:
            raise Interrupted(f"Stopped and saved at step {last:,}. The same command resumes.")

    def _steps(
        self,
        first: int,
        write: Listener,
        should_stop: Callable[[int], bool],
    ) -> int:
        train, began = self.config.train, time.perf_counter()
        take_step = self.trainer.compile(self.feed.batch(first), self.numbers)
        capacity.require_room_for_compiled(self.config, self.trainer.mesh, take_step)
        state = jax.block_until_ready(self._initial_state(first))
        log.info(f"Compiled and ready in {time.perf_counter() - began:.1f} s.")
        queued: collections.deque[jax.Array] = collections.deque()
        self.throughput.start(first)
        with (
            progress("Training", train.steps, first) as advance,
            profiled(self.folder.path, first, train.profile_steps) as mark,
        ):
            for step in range(first + 1, train.steps + 1):
                batch = self.feed.batch(step - 1)
                state, loss = take_step(state, batch, self.numbers)
                self.throughput.count(batch)
                queued.append(loss)
                if len(queued) > AHEAD:
                    queued.popleft().block_until_ready()
                mark(step, loss)
                stopping = should_stop(step)
                state, record = self._after_step(state, step, write, stopping)
                advance(note=_note(record))
                if record:
                    self.on_metrics({"step": step, **record})
                if stopping:
                    break
        return step

    def _initial_state(self, step: int) -> State:
        if step:
            return snapshots.restore(self.folder.checkpoints, step, self.trainer.abstract_state)
        params = stack_layers(initial_params(self.trainer.objective, self.config.seed), np.stack)
        if self.config.train.init_from:
            vocabulary = self.examples.vocabulary
            params, parent = warm_start.inherited_weights(self.config, vocabulary, params)
            if hosts.is_first():  # Its "best" or "last" may be another step tomorrow.
                self.folder.add_to_record({"parent": parent})
        return self.trainer.begin(params)

    def _after_step(
        self, state: State, step: int, write: Listener, stopping: bool
    ) -> tuple[State, dict[str, float]]:
        """Whatever is due. Metrics are written first: resuming cuts them back to a checkpoint."""
        self.saver.check()
        train = self.config.train
        logs, evaluates, scheduled = (
            step % every == 0 or step == train.steps
            for every in (train.log_every, train.eval_every, train.checkpoint_every)
        )
        record: dict[str, float] = {}
        merit, saves = None, scheduled or stopping
        if (logs or evaluates or saves) and state.diverged_at:
            raise failures.diverged(int(state.diverged_at))
        if logs or evaluates:
            state, record = self._drain_sums(state, step)
        if (evaluates or saves) and not _all_finite(state.params):
            raise failures.diverged(step)
        if evaluates:
            with self.throughput.paused():
                dev, samples = self._evaluate(state, step)
            record |= {f"dev/{name}": value for name, value in dev.items()}
            merit = dev[self.task.criterion] * (1 if self.task.higher_is_better else -1)
            if self.best is None or merit >= self.best:
                self.best, saves = merit, True
                if samples and hosts.is_first():
                    files.write_bytes(self.folder.path / SAMPLES, samples.encode())
        if record:
            write({"step": step, **record})
        if saves:
            notes = Notes(meaning(self.config, self.examples.vocabulary), merit, scheduled)
            snapshots.save(
                self.saver, self.folder.checkpoints, state, notes, train.keep_checkpoints
            )
        return state, record

    def _drain_sums(self, state: State, step: int) -> tuple[State, dict[str, float]]:
        sums = MetricSums(*map(float, jax.device_get(state.sums)))
        record = {
            "loss": sums.loss / max(sums.tokens, 1),
            "gradient_norm": sums.gradient_norm / sums.steps,
            "learning_rate": float(
                _rate(self.trainer.recipe, step, Hyperparameters.of(self.config))
            ),
            **self.throughput.lap(step, sums.tokens / sums.steps),
        }
        zeros = jax.device_put(MetricSums(*np.zeros(4, np.float32)), self.trainer.shardings.sums)
        return state._replace(sums=zeros), {f"train/{name}": x for name, x in record.items()}

    def _evaluate(self, state: State, step: int) -> Measured:
        params = hosts.to_one_device(_unstacked(state.weights))
        predictor = _predictor(self.config, self.examples, params)
        dev, samples = predictor.measure(self.examples.dev, hosts.host_map)
        if not np.isfinite(list(dev.values())).all():
            raise failures.diverged(step)
        log.info(f"Step {step:,}: " + ", ".join(f"dev {k} {v:.4g}" for k, v in dev.items()))
        return Measured(dev, samples)


_rate = jax.jit(OptimizerSpec.rate, static_argnums=0)


@jax.jit
def _all_finite(params: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(params)]).all()


@jax.jit
def _unstacked(weights: Any) -> Any:
    return unstack_layers(weights, jnp.unstack)


def _note(record: dict[str, float]) -> str | None:
    if not record:
        return None
    share = record.get("train/share_of_peak")
    note = f"loss {record['train/loss']:.3f}  {record['train/tokens_per_second']:,.0f} tokens/s"
    return note + (f"  {share:.0%} of peak" if share else "")
