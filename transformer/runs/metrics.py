"""metrics.jsonl, one object a line, and its copy for TensorBoard."""

import json
import os
import time
from pathlib import Path
from typing import Any

from transformer import files
from transformer.console import log
from transformer.errors import UserError


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Returns the records of the log. A last line that is not yet whole is left out."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except json.JSONDecodeError as error:
        raise UserError(f"{path} has a damaged line. Mend or delete it: {error.doc[:60]}") from None


class MetricsLog:
    """Opens the log as it stood at `step`: what came after the checkpoint will happen again."""

    def __init__(self, path: Path, step: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        self._path = path
        records = read_metrics(path)
        kept = [record for record in records if record["step"] <= step]
        if records and not step:
            aside = path.replace(path.with_name("metrics.abandoned.jsonl"))
            log.warning(f"With no checkpoint, training starts over. The old log is now {aside}.")
        files.write_bytes(path, b"".join(map(_line, kept)))
        board = path.parent / "tensorboard"
        board.mkdir(exist_ok=True)
        for stale in board.glob("events.out.tfevents.*"):
            stale.unlink()
        self._events = EventsWriter(str(board.absolute() / "events"))
        for record in kept:
            self._mirror(record)

    def write(self, record: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(_line(record))
            file.flush()
            os.fsync(file.fileno())
        self._mirror(record)
        self._events.flush()

    def close(self) -> None:
        self._events.close()

    def _mirror(self, record: dict[str, Any]) -> None:
        from tensorboardX.proto import event_pb2, summary_pb2

        scalars = [{"tag": k, "simple_value": v} for k, v in record.items() if k != "step"]
        summary = summary_pb2.Summary(value=scalars)
        event = event_pb2.Event(wall_time=time.time(), step=record["step"], summary=summary)
        self._events.write_event(event)


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"
