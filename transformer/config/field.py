"""What is declared of a config field: its default, its range, its role, and when it is read."""

import dataclasses
import enum
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from transformer.errors import UserError, nearest, require
from transformer.plugins import FIELDS


class Role(enum.Flag):
    """What a field means for a run. Roles are joined with `|`."""

    PLAIN = 0  # It belongs to the experiment, so a run cannot resume with another value.
    SIGNED = enum.auto()  # It says what the weights mean, so each checkpoint records it.
    INHERITED = enum.auto()  # The run that `train.init_from` names decides it.
    TRACED = enum.auto()  # The step takes it as an array, so a sweep over it compiles once.
    RESUMABLE = enum.auto()  # It may change when a run resumes.
    INCIDENTAL = enum.auto()  # It leaves the result alone, so comparisons pass over it.
    SCORING = enum.auto()  # It changes how a model is scored, so it cannot be swept.
    INFERRED = enum.auto()  # If it is unset, the data decides it once, as the run begins.
    ARCHITECTURE = SIGNED | INHERITED  # It shapes the weights.
    LOCAL = RESUMABLE | INCIDENTAL  # It follows from the machine, or only allows an input.


class Range(NamedTuple):
    """The numbers that a field takes. Its `limit` is one of those in docs/limits.md."""

    holds: Callable[[float], bool]
    wording: str
    limit: int | None = None


POSITIVE = Range(lambda x: 0 < x < math.inf, "must be above 0")
NOT_NEGATIVE = Range(lambda x: 0 <= x < 2**31, "must be at least 0 and below 2^31")
FRACTION = Range(lambda x: 0 <= x < 1, "must be at least 0 and below 1")
SHARE = Range(lambda x: 0 <= x <= 1, "is a share, so it must be from 0 to 1")


def up_to(limit: int) -> Range:
    return POSITIVE._replace(limit=limit)


# Given every field's value, a condition returns the setting that leaves a field unread, or None.
Condition = Callable[[Mapping[str, Any]], str | None]


def when(name: str, *choices: Any) -> Condition:
    """Returns the condition that the field `name` has one of these values."""
    return lambda values: None if values[name] in choices else f"{name}={values[name]}"


def unless(name: str, *choices: Any) -> Condition:
    """Returns the condition that the field `name` has none of these values."""
    return lambda values: f"{name}={values[name]}" if values[name] in choices else None


@dataclasses.dataclass(frozen=True)
class Field:
    """A config field. A run that was saved before it existed takes its default."""

    default: Any  # An int, float, bool or str; or one of these types, for a field that is unset.
    valid: Range | Collection[str] | None = None
    role: Role | None = None  # By default ARCHITECTURE under `model`, and PLAIN elsewhere.
    read_if: tuple[Condition, ...] = ()
    formerly: Any = None  # What such an older run takes instead, if the default would change it.

    def __post_init__(self) -> None:
        require(
            self.kind in (int, float, bool, str),
            f"A field holds an int, a float, a bool or a str, so its default cannot be "
            f"{self.default!r}. For one that is unset, give the type: Field(int).",
        )
        require(
            isinstance(self.valid, Collection | None) and not isinstance(self.valid, str | Role),
            f"A Field's second argument is a Range or a tuple of choices, not {self.valid!r}.",
        )
        is_number = isinstance(self.valid, Range) or Role.TRACED in (self.role or Role.PLAIN)
        require(self.kind is not str or not is_number, "Only a number has a Range or is TRACED.")

    @property
    def kind(self) -> type:
        return self.default if isinstance(self.default, type) else type(self.default)

    @property
    def value(self) -> Any:
        """The value in a default config."""
        return None if isinstance(self.default, type) else self.default

    def check(self, name: str, value: Any) -> None:
        if value is None:
            require(self.value is None, f"{name} must be set.")
        elif isinstance(self.valid, Range):
            require(self.valid.holds(value), f"{name} {self.valid.wording}, not {value}.")
        elif self.valid is not None and value not in self.valid:
            hint = nearest(str(value), map(str, self.valid))
            raise UserError(f"{name} cannot be {value!r}. {hint}")


def all_read_if(condition: Condition, fields: Mapping[str, Field]) -> dict[str, Field]:
    """Returns the fields, each with one more condition, which is asked before its others."""
    return {
        name: dataclasses.replace(field, read_if=(condition, *field.read_if))
        for name, field in fields.items()
    }


def has_role(name: str, role: Role) -> bool:
    """Whether a field has the role. One that was added to a config undeclared has the default."""
    declared = FIELDS[name].role if name in FIELDS else None
    usual = Role.ARCHITECTURE if name.startswith("model.") else Role.PLAIN
    return role in (usual if declared is None else declared)
