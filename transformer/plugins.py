"""Registries."""

from typing import Any


class Registry(dict[str, Any]):
    def register(self, name: str, thing: Any) -> None:
        self[name] = thing


CORPORA = Registry()
