"""Finds the least change that makes a run fit. The batch and the model stay as they are."""

import itertools
from collections.abc import Iterator
from typing import Any

from transformer.cards import CARDS
from transformer.config import differences, with_changes
from transformer.models.weights import count_parameters
from transformer.planning.described import MOST_DEVICES, PER_HOST, Hardware
from transformer.planning.setup import Setup

MOST_COMPILED = 3  # Candidates are sifted by the estimate, and so many may then be compiled.


def find_remedy(setup: Setup, *, compiled: bool) -> Setup | None:
    """Returns a setup that fits: on the same cards if possible, or else on more or larger ones."""
    likely = (one for one in _candidates(setup) if one.fits(compiled=False))
    changed = (x for x in likely if x.hardware != setup.hardware or changed_fields(setup, x))
    tried = itertools.islice(changed, MOST_COMPILED)
    return next((one for one in tried if one.fits(compiled=compiled)), None)


def changed_fields(setup: Setup, remedy: Setup) -> dict[str, Any]:
    """Returns the value of each field that the remedy changes."""
    changes = {name: new for name, (_, new) in differences(setup.config, remedy.config).items()}
    if "train.micro_batch_tokens" in changes:
        changes["train.micro_batch_tokens"] = remedy.micro_batch_tokens
    return changes


def _candidates(setup: Setup) -> Iterator[Setup]:
    """Yields changed setups, from the cheapest change to the dearest."""

    def changed(fields: dict[str, Any], hardware: Hardware = setup.hardware) -> Setup:
        # With no micro-batch given, the card chooses the largest that fits.
        fields = {"train.micro_batch_tokens": None} | fields
        return Setup(with_changes(setup.config, fields), hardware)

    if (tokens := setup.micro_batch_tokens) > setup.config.data.max_length:
        fewer = min(tokens // 2, changed({}).micro_batch_tokens)
        yield changed({"train.micro_batch_tokens": fewer})
    count, card = setup.hardware.count, setup.hardware.card
    on_a_host = next(size for size in range(PER_HOST, 0, -1) if count % size == 0)
    splits = dict.fromkeys([(on_a_host, 1), (count, 1), (count // on_a_host, on_a_host)])
    more = [Hardware(setup.hardware.name, count * factor) for factor in (2, 4, 8, 16)]
    names = [name for name, other in CARDS.items() if other.memory > card.memory]
    larger = [Hardware(name, n) for n in sorted({count, max(count, PER_HOST)}) for name in names]
    layouts = [(setup.hardware, *split) for split in splits]
    layouts += [(hardware, hardware.count, 1) for hardware in (*more, *larger)]
    weights = 4 * count_parameters(setup.trainer.specs)
    for hardware, fsdp, tensor in layouts:
        # Evaluation holds the whole weights on one card, on any mesh.
        if hardware.count <= MOST_DEVICES and weights < hardware.card.memory:
            mesh = {"mesh.data": -1, "mesh.fsdp": fsdp, "mesh.tensor": tensor}
            yield changed(mesh, hardware)
            yield changed(mesh | {"model.remat": True}, hardware)
