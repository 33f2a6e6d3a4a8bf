"""The real training step and the real search, lowered for devices that are only described."""

import jax
import numpy as np
from flax import linen as nn
from jax.sharding import AbstractDevice, AbstractMesh, NamedSharding, PartitionSpec

from tests.support import BOS, EOS, PAD, dotted
from transformer.config import load_config, with_changes
from transformer.decoding.continuous_batch import as_arrays
from transformer.decoding.generate import Scheduler
from transformer.decoding.search import Request, Search
from transformer.decoding.stepper import Stepper, for_decoding
from transformer.decoding.strategies import beam_search
from transformer.devices import lowering_platforms
from transformer.planning.plan import setup_for
from transformer.tasks.cross_entropy import NextToken
from transformer.tasks.translation.objective import build_model
from transformer.training.mesh import AXES, AXIS_TYPES

SHALLOW = {"model__encoder_layers": 1, "model__decoder_layers": 1}


def base_on(hardware, **changes):
    return setup_for(with_changes(load_config("base"), dotted(changes)), hardware)


def tpu_mesh(*shape):
    return AbstractMesh(shape, AXES, AXIS_TYPES, abstract_device=AbstractDevice("TPU v4", 2, "tpu"))


def lower_search(config, mesh, length=64):
    """`begin` and `advance`, on the batch that the scheduler would choose, split by sentences."""

    def placed(tree, *axes):
        where = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), tree)

    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        model = build_model(config, config.data.vocab_size)

        def weights():
            params = nn.unbox(NextToken(model, BOS).init(jax.random.key(0)))
            return for_decoding(params, model.config.dtype)

        params = placed([jax.eval_shape(weights)])
        search = Search(Stepper((model,), BOS, (EOS,), (PAD, BOS)), beam_search(4), 0.6)
        rows = Scheduler(search, params)._most_rows(length)
        inputs = as_arrays([Request([EOS], 1, (0, 0))], rows, length)
        begin = Search.begin.trace(search, params, placed(inputs, "data"), length)
        batch, clock = placed(begin.out_info, "data"), placed(np.int32(0))
        advance = Search.advance.trace(search, params, batch, clock, clock, clock, clock)
        return [one.lower(lowering_platforms=lowering_platforms()) for one in (begin, advance)]
