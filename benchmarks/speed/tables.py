"""The results, as Markdown."""

from typing import Any

from benchmarks.speed.works import OURS, Job

HEADINGS = {"train": "Target tokens a second", "translate": "Sentences a second"}


def markdown(results: list[tuple[Job, Any]]) -> str:
    """The last column is our speed over each system's."""
    ours = {job.work: _speed(found) for job, found in results if job.system == OURS and found}
    lines = []
    for kind, heading in HEADINGS.items():
        rows = [(job, found) for job, found in results if job.work.startswith(kind + " ")]
        if rows:
            lines += [f"| Work | System | {heading} | Compiling, s | Peak GB | Ours over it |"]
            lines += ["|---|---|--:|--:|--:|--:|", *(_row(*row, ours) for row in rows), ""]
    return "\n".join(lines)


def _row(job: Job, found: Any, ours: dict[str, float]) -> str:
    cells = [job.work.partition(" ")[2] if job.system == OURS else "", job.system]
    if not found:
        return "| " + " | ".join([*cells, "failed", "", "", ""]) + " |"
    speed = _speed(found)
    cells.append(f"{speed:,.0f}" if speed >= 100 else f"{speed:.3g}")
    cells += [f"{found[k]:.1f}" if found.get(k) else "" for k in ("compile_seconds", "memory_gb")]
    cells.append(f"{ours[job.work] / speed:.2f}" if job.work in ours and job.system != OURS else "")
    return "| " + " | ".join(cells) + " |"


def _speed(found: dict[str, float]) -> float:
    return found.get("tokens_per_second") or found["sentences_per_second"]
