"""How often a table shows a verdict on equal configs, and how often it finds a real difference.

python benchmarks/verdicts.py [--tables 4000]

Scores are drawn at random, and the verdicts are those of the `Comparison` that `compare` and
`sweep` print. A difference is counted in standard deviations of one seed's score.
"""

import argparse
import functools
from collections.abc import Callable, Sequence

import numpy as np

from transformer.display import tables
from transformer.metrics import LOSS, Metric
from transformer.metrics.scores import Ratio
from transformer.reports.verdicts import Comparison, Row

FINDINGS = {"better", "worse", "best"}
Rng = np.random.Generator
Luck = Callable[[Rng, int, int], np.ndarray]  # Takes the row's number, and its count of seeds.
Draw = Callable[[Rng], Comparison]


def normal(rng: Rng, row: int, seeds: int) -> np.ndarray:
    return rng.normal(size=seeds)


def bad_seeds(rng: Rng, row: int, seeds: int) -> np.ndarray:
    """One training in ten goes badly."""
    return rng.normal(size=seeds) - 15 * (rng.random(seeds) < 0.1)


def unequal_spreads(rng: Rng, row: int, seeds: int) -> np.ndarray:
    """The configs are not equal: they have one mean, but every third varies three times as much."""
    return rng.normal(0, 3 if row % 3 == 1 else 1, seeds)


def sweep(
    rng: Rng,
    rows: int,
    seeds: Sequence[int] = (3,),
    baseline: bool = False,
    gain: float = 0.0,
    luck: Luck = normal,
) -> Comparison:
    """Returns a table in which row "1" is better by `gain`. The rows take `seeds` in turn."""
    made = [Row(str(i), {}, {}) for i in range(rows)]
    for i, row in enumerate(made):
        for score in luck(rng, i, seeds[i % len(seeds)]) + (gain if i == 1 else 0):
            row.add(row.label, {"bleu": float(score)})
    first = made[0] if baseline else max(made, key=lambda row: np.mean(row.scores["bleu"]))
    return Comparison("dev", {"bleu": Metric("BLEU")}, made, first, selected=not baseline)


def checkpoints(rng: Rng, rows: int, examples: int, gain: float = 0.0) -> Comparison:
    """Returns a table of one classifier's checkpoints, 80% accurate. Row "1" is `gain` more so.

    They give the same answer on four examples in five, and answer the rest independently.
    """
    agreed, shared = rng.random((2, examples)) < 0.8
    made = [Row(str(i), {}, {}, trainings={"run"}) for i in range(rows)]
    for i, row in enumerate(made):
        own = rng.random(examples) < 0.8 + (gain / 0.2 if i == 1 else 0)
        system = Ratio(np.stack([np.where(agreed, shared, own), np.ones(examples)], axis=1))
        row.add(row.label, {"accuracy": system.score})
        row.systems.append(system)
    return Comparison("dev", {"accuracy": Metric("accuracy")}, made, made[0])


def losses(rng: Rng, examples: int) -> Comparison:
    """Returns two equally good checkpoints whose losses differ on every line."""
    tokens = rng.integers(5, 40, examples)
    shared = tokens * rng.gamma(9, 0.5, examples)
    made = [Row(label, {}, {}, trainings={"run"}) for label in "01"]
    for row in made:
        system = Ratio(np.stack([shared + rng.normal(0, tokens**0.5), tokens], axis=1))
        row.add(row.label, {"loss": system.score})
        row.systems.append(system)
    return Comparison("dev", {"loss": LOSS}, made, made[0])


def shows_a_verdict(table: Comparison) -> bool:
    return any(result["verdict"] in FINDINGS for result in table.results)


def finds_the_gain(table: Comparison) -> bool:
    """Whether row "1" is shown to be better than row "0"."""
    plain, gained = table.results[:2]
    return gained["verdict"] == "better" or (
        table.reference is table.rows[1] and plain["verdict"] == "worse"
    )


def share(draw: Draw, happens: Callable[[Comparison], bool], count: int) -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([happens(draw(rng)) for _ in range(count)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=4000, help="for each rate of false verdicts")
    count = parser.parse_args().tables
    shapes = {"a pair": functools.partial(sweep, rows=2, baseline=True)}
    for rows in 6, 20:
        shapes[f"{rows} rows, a baseline"] = functools.partial(sweep, rows=rows, baseline=True)
        shapes[f"{rows} rows, no baseline"] = functools.partial(sweep, rows=rows)

    def show(
        title: str, rows: dict, columns: dict, happens: Callable[[Comparison], bool], count: int
    ) -> None:
        table = [
            {"table": name}
            | {
                heading: f"{share(functools.partial(draw, **options), happens, count):.1%}"
                for heading, options in columns.items()
            }
            for name, draw in rows.items()
        ]
        print(f"{title}, of {count:,} tables\n\n{tables.as_markdown(table)}\n", flush=True)

    equal: dict[str, dict] = {f"{n} seeds": {"seeds": [n]} for n in (2, 3, 5)}
    equal |= {"2, 5, 1 and 3 seeds": {"seeds": [2, 5, 1, 3]}, "bad seeds": {"luck": bad_seeds}}
    equal |= {"unequal spreads": {"luck": unequal_spreads}}
    show("False verdicts over seeds", shapes, equal, shows_a_verdict, count)
    gains = {f"{g} sd, {n} seeds": {"gain": g, "seeds": [n]} for n in (3, 5) for g in (2, 4, 6)}
    show("Power over seeds", shapes, gains, finds_the_gain, count // 4)

    runs = {f"{n} checkpoints": functools.partial(checkpoints, rows=n) for n in (2, 6)}
    sizes = {f"{n} examples": {"examples": n} for n in (20, 100, 500)}
    pair = {"2 checkpoints, by loss": losses}
    show("False verdicts over examples", runs | pair, sizes, shows_a_verdict, count)
    points = {f"{g} points of 500": {"examples": 500, "gain": g / 100} for g in (2, 4)}
    show("Power over examples", runs, points, finds_the_gain, count // 4)


if __name__ == "__main__":
    main()
