"""The names that transformers gives to our fields and weights. Imports and exports share them.

In a weight's name, {} stands for the layer's number, and "a|b" for whichever the file has first.
"""

from transformer.models.positions import RELATIVE_BUCKETS, RELATIVE_REACH

ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "gelu_tanh": "gelu_new", "swish": "swish"}
# The bias of each of our matrices.
BIASES = {name: f"{name}_bias" for name in ("query", "key", "value", "output", "gate")}
BIASES |= {"w1": "b1", "w2": "b2", "w": "b", "labels": "bias"}


def norm(ours: str, theirs: str) -> dict[str, str]:
    return {f"{ours}/gain": f"{theirs}.weight", f"{ours}/shift": f"{theirs}.bias"}


def linears(ours: str, **modules: str) -> dict[str, str]:
    """Returns the names of matrices and biases, given the `nn.Linear` that holds each matrix."""
    matrices = {f"{ours}/{name}": f"{theirs}.weight" for name, theirs in modules.items()}
    return matrices | {f"{ours}/{BIASES[name]}": f"{x}.bias" for name, x in modules.items()}


def attention(ours: str, theirs: str, *projections: str) -> dict[str, str]:
    """Returns an attention module's names, given those of its query, key, value and output."""
    roles = zip(("query", "key", "value", "output"), projections, strict=True)
    return linears(ours, **{role: f"{theirs}.{name}" for role, name in roles})


def _bart_stack(stack: str, **attentions: str) -> dict[str, str]:
    ours, layer = f"{stack}/layers", f"{stack}.layers.{{}}"
    names = {
        f"{stack}/positions": f"{stack}.embed_positions.weight",
        **norm(f"{stack}/embedding_norm", f"{stack}.layernorm_embedding"),
        **linears(f"{ours}/feed_forward", w1=f"{layer}.fc1", w2=f"{layer}.fc2"),
        **norm(f"{ours}/feed_forward_norm", f"{layer}.final_layer_norm"),
        **norm(f"{stack}/final_norm", f"{stack}.layer_norm"),
    }
    for role, theirs in attentions.items():
        projections = "q_proj", "k_proj", "v_proj", "out_proj"
        names |= attention(f"{ours}/{role}", f"{layer}.{theirs}", *projections)
        names |= norm(f"{ours}/{role}_norm", f"{layer}.{theirs}_layer_norm")
    return names


def _t5_stack(stack: str, **attentions: str) -> dict[str, str]:
    ours, layer = f"{stack}/layers", f"{stack}.block.{{0}}.layer"
    first = f"{stack}.block.0.layer.0.SelfAttention"
    last = f"{layer}.{len(attentions)}"
    dense = f"{last}.DenseReluDense"
    names = {
        f"{stack}/relative": f"{first}.relative_attention_bias.weight",
        f"{ours}/feed_forward/w1": f"{dense}.wi_0.weight|{dense}.wi.weight",
        **linears(f"{ours}/feed_forward", gate=f"{dense}.wi_1", w2=f"{dense}.wo"),
        **norm(f"{ours}/feed_forward_norm", f"{last}.layer_norm"),
        **norm(f"{stack}/final_norm", f"{stack}.final_layer_norm"),
    }
    for i, (role, theirs) in enumerate(attentions.items()):
        names |= attention(f"{ours}/{role}", f"{layer}.{i}.{theirs}", "q", "k", "v", "o")
        names |= norm(f"{ours}/{role}_norm", f"{layer}.{i}.layer_norm")
    return names


# Marian, Pegasus, BART and mBART use the same names.
BART_FIELDS = {
    "model.d_model": "d_model",
    "model.d_ff": "encoder_ffn_dim",
    "model.num_heads": "encoder_attention_heads",
    "model.encoder_layers": "encoder_layers",
    "model.decoder_layers": "decoder_layers",
    "model.scale_embeddings": "scale_embedding",
}
BART_STACKS = _bart_stack("encoder", self_attention="self_attn")
BART_STACKS |= _bart_stack("decoder", self_attention="self_attn", cross_attention="encoder_attn")

T5_FIELDS = {
    "model.d_model": "d_model",
    "model.d_ff": "d_ff",
    "model.num_heads": "num_heads",
    "model.encoder_layers": "num_layers",
    "model.norm_epsilon": "layer_norm_epsilon",
}
# These fields have one value in every T5.
T5_ARCHITECTURE = {"norm": "pre", "norm_kind": "rms", "feed_forward_bias": False}
T5_BUCKETS = {
    "relative_attention_num_buckets": RELATIVE_BUCKETS,
    "relative_attention_max_distance": RELATIVE_REACH,
}
T5_STACKS = _t5_stack("encoder", self_attention="SelfAttention")
T5_STACKS |= _t5_stack("decoder", self_attention="SelfAttention", cross_attention="EncDecAttention")
