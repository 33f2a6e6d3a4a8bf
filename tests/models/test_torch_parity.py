"""The same weights give torch.nn.Transformer's logits and gradients."""

import math

import jax
import numpy as np
import pytest

from tests.support import BOS, assert_trees_close, loss_of, random_model, sentences
from transformer.data.text.packing import pad
from transformer.tasks.cross_entropy import NextToken

torch = pytest.importorskip("torch")
D = 16


def state_dict(params, norm):
    """PyTorch's parameters as functions of ours, so that its gradients flow back to ours."""
    state = {}
    for side in "encoder", "decoder":
        blocks = ["self_attention", *["cross_attention"] * (side == "decoder"), "feed_forward"]
        for i in range(2):
            layer, at = params[side][f"layer_{i}"], f"{side}.layers.{i}."
            for ours, theirs in zip(blocks[:-1], ("self_attn", "multihead_attn"), strict=False):
                p, qkv = layer[ours], ("query", "key", "value")
                state[f"{at}{theirs}.in_proj_weight"] = torch.cat([p[n].flatten(1).T for n in qkv])
                biases = [p[f"{n}_bias"].flatten() for n in qkv]
                state[f"{at}{theirs}.in_proj_bias"] = torch.cat(biases)
                state[f"{at}{theirs}.out_proj.weight"] = p["output"].flatten(0, 1).T
                state[f"{at}{theirs}.out_proj.bias"] = p["output_bias"]
            for n in "12":
                state[f"{at}linear{n}.weight"] = layer["feed_forward"][f"w{n}"].T
                state[f"{at}linear{n}.bias"] = layer["feed_forward"][f"b{n}"]
            for n, block in enumerate(blocks, 1):
                state[f"{at}norm{n}.weight"] = layer[f"{block}_norm"]["gain"]
                state[f"{at}norm{n}.bias"] = layer[f"{block}_norm"]["shift"]
        if norm == "pre":
            state[f"{side}.norm.weight"] = params[side]["final_norm"]["gain"]
            state[f"{side}.norm.bias"] = params[side]["final_norm"]["shift"]
    return state


def torch_logits(params, norm, source, target):
    peer = torch.nn.Transformer(D, 2, 2, 2, 32, 0.0, batch_first=True, norm_first=norm == "pre")
    if norm == "post":  # The paper has no norm after the last layer's own.
        peer.encoder.norm = peer.decoder.norm = None
    table = params["embeddings"]["shared"]

    def embed(tokens):
        waves = [
            [(math.sin, math.cos)[j % 2](pos / 10000 ** (j // 2 * 2 / D)) for j in range(D)]
            for pos in range(tokens.shape[1])
        ]
        return table[torch.tensor(np.array(tokens)).long()] * math.sqrt(D) + torch.tensor(waves)

    padding = torch.tensor(source.segments == 0)
    masks = {
        "tgt_mask": torch.ones(8, 8, dtype=torch.bool).triu(1),
        "src_key_padding_mask": padding,
        "memory_key_padding_mask": padding,
    }
    inputs = embed(source.tokens), embed(target.tokens)
    state = state_dict(params, norm)
    return torch.func.functional_call(peer, state, inputs, masks, strict=True) @ table.T


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm", ["post", "pre"])
def test_logits_and_gradients_equal_pytorchs(norm):
    model, params = random_model(norm=norm, attention_bias=True)
    source, target = pad(sentences([7, 3, 5]), 3, 7), pad(sentences([4, 8, 6], seed=1), 3, 8)
    objective, real = NextToken(model, BOS, smoothing=0.1), target.segments > 0
    logits = jax.jit(model.apply)({"params": params}, source, objective.shifted(target))
    loss, gradients = jax.jit(jax.value_and_grad(loss_of(objective)))(
        params, (source, target), None
    )

    theirs = jax.tree.map(lambda x: torch.tensor(np.array(x), requires_grad=True), params)
    inputs = target._replace(tokens=np.insert(target.tokens[:, :-1], 0, BOS, axis=1))
    their_logits = torch_logits(theirs, norm, source, inputs)[real]
    their_loss = torch.nn.functional.cross_entropy(
        their_logits, torch.tensor(target.tokens[real]).long(), label_smoothing=0.1, reduction="sum"
    )
    their_loss.backward()

    np.testing.assert_allclose(logits[real], their_logits.detach(), atol=1e-4)
    assert float(loss) == pytest.approx(their_loss.item(), rel=1e-5)
    assert_trees_close(gradients, jax.tree.map(lambda x: x.grad.numpy(), theirs), 2e-4, 1e-3)
