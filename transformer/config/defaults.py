"""The fields that tasks share. Each task declares its own in tasks/NAME/__init__.py.

The defaults are the paper's base model on WMT 2014 English-German. A saved run takes the default of
any field that was added after it, so a new field's default must leave the behaviour as it was.
"""

from transformer import limits
from transformer.config.field import (
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    Field,
    Range,
    Role,
    all_read_if,
    unless,
    up_to,
    when,
)
from transformer.plugins import LAYERS, OPTIMIZERS, SCHEDULES, TASKS

RECURRENT = "rnn", "lstm", "gru"
IS_NETWORK = unless("model.architecture", "ngram")
HAS_LAYERS = unless("model.architecture", "bengio")
IS_TRANSFORMER = unless("model.architecture", "ngram", "bengio", *RECURRENT)
POSITIONS = "sinusoidal", "sinusoidal_halves", "learned", "rotary", "relative"
DEVICES_OR_REST = Range(lambda x: x > 0 or x == -1, "must be above 0")

DATA = {
    # phrases, multi30k, multi30k_raw, tatoeba, wmt14 or tfds:NAME. Plain text: shakespeare or ptb.
    # Labelled text: sst2. It is empty in an imported run, which has no corpus.
    "data.corpus": Field("wmt14"),
    "data.dir": Field(str, role=Role.LOCAL),  # Of corpora. Unset: $TRANSFORMER_DATA_DIR, or cached.
    # Your own files, which replace `corpus`: a path prefix (corpus/train for corpus/train.en and
    # corpus/train.de), a table, a folder, a glob or a pipe, or several of these joined by commas.
    # The paths may change when a run resumes, because the text's hashes may not.
    "data.train": Field(str, role=Role.RESUMABLE),
    "data.dev": Field(str, role=Role.RESUMABLE),  # Unset: `dev_size` examples are held out.
    "data.test": Field(str, role=Role.RESUMABLE),
    "data.dev_size": Field(1000, up_to(limits.INT32)),  # At most a tenth of the corpus is taken.
    # A table's columns, by name or from 1, where its header leaves doubt: "2,1", "title+body,tag".
    "data.columns": Field(str),
    "data.format": Field(str, ("text", "tsv", "csv", "jsonl", "parquet"), Role.RESUMABLE),
    "data.encoding": Field("utf-8-sig", role=Role.RESUMABLE),
    # The share of your training files that may be left out, cut short or read as unknown tokens.
    "data.max_lost": Field(0.05, SHARE, Role.LOCAL),
    # The shares of a scored set that may stand in the training set, and that may be unknown tokens.
    "data.max_overlap": Field(0.05, SHARE, Role.LOCAL),
    "data.max_unknown": Field(0.25, SHARE, Role.LOCAL),
    # Whether new text is given the case, tokenising and spaces of the training text.
    "data.prepare": Field(True, role=Role.SCORING),
    # Training sets it. Under version 1, a run's own splits are read as they were then: the first
    # columns that fit are taken, a TSV's quotes and JSON are text, and no share is refused.
    "data.reader_version": Field(2, POSITIVE, Role.INCIDENTAL, formerly=1),
    "data.tokenizer": Field("bpe", ("bpe", "characters", "words", "imported"), Role.INHERITED),
    # The paper's "about 37,000", as a multiple of 128.
    "data.vocab_size": Field(36_992, up_to(limits.VOCABULARY), Role.INHERITED),
}

TRANSFORMER = {
    "model.layer": Field("standard", LAYERS),  # A plug-in may register another.
    "model.d_ff": Field(2048, up_to(2**20)),
    "model.num_heads": Field(8, up_to(4096)),
    "model.d_key": Field(int, up_to(2**17)),  # Unset: d_model / num_heads.
    "model.d_value": Field(int, up_to(2**17)),  # Unset: d_model / num_heads.
    "model.attention_dropout": Field(0.0, FRACTION, Role.PLAIN),  # On the attention weights.
    "model.norm": Field("post", ("post", "pre")),  # Norm(x + F(x)), or x + F(Norm(x)).
    "model.norm_kind": Field("layer", ("layer", "rms")),
    "model.norm_epsilon": Field(1e-5, POSITIVE),
    # sinusoidal interleaves sines and cosines, and relative is T5's bucketed bias on the scores.
    "model.positions": Field("sinusoidal", POSITIONS),
    # The rows of a learned table. Unset: data.max_length.
    "model.max_positions": Field(int, up_to(2**24), read_if=(when("model.positions", "learned"),)),
    "model.activation": Field("relu", ("relu", "gelu", "gelu_tanh", "swish")),
    "model.gated": Field(False),  # activation(x W) * (x V) in the feed-forward network.
    "model.embedding_norm": Field(False),  # Normalise embeddings plus positions, as BERT does.
    "model.attention_bias": Field(False),  # Biases on the four attention projections.
    "model.feed_forward_bias": Field(True),
    # Recompute each layer in the backward pass, to save memory.
    "model.remat": Field(False, role=Role.RESUMABLE),
}

NETWORK = {
    # It draws the initial weights, the order of batches and dropout, and not the dev set.
    "seed": Field(0, NOT_NEGATIVE, Role.TRACED),
    "data.max_length": Field(128, up_to(2**20)),  # The tokens in a row of a batch.
    "model.d_model": Field(512, up_to(2**17)),
    "model.encoder_layers": Field(6, up_to(limits.LAYERS), read_if=(HAS_LAYERS,)),
    "model.decoder_layers": Field(6, up_to(limits.LAYERS), read_if=(HAS_LAYERS,)),
    # On each sub-layer's output, and on embeddings plus positions.
    "model.dropout": Field(0.1, FRACTION, Role.PLAIN),
    "model.tie_embeddings": Field(True),  # One matrix for both embeddings and the output layer.
    "model.scale_embeddings": Field(True),  # Multiply embeddings by the square root of d_model.
    "model.output_bias": Field(False),  # A bias on the logits.
    # The type of the arithmetic. auto: bfloat16 on a TPU or a GPU from Ampere on, and else float32.
    # With auto, losses and perplexities are scored in float32 everywhere.
    "model.dtype": Field("auto", ("auto", "float32", "bfloat16"), Role.PLAIN),
    # auto: cuDNN's attention where it fits. hopper: also our kernels, on an H100 or H200.
    # plain: neither.
    "model.kernels": Field("auto", ("auto", "hopper", "plain"), Role.RESUMABLE),
    "optimizer.name": Field("adam", OPTIMIZERS),  # adam, adamw, or muon with Adam on non-matrices.
    # The peak. Unset: (d_model * warmup_steps)^-0.5.
    "optimizer.learning_rate": Field(float, POSITIVE, Role.TRACED),
    "optimizer.schedule": Field("inverse_sqrt", SCHEDULES),  # Or linear, cosine or constant.
    "optimizer.warmup_steps": Field(4000, NOT_NEGATIVE, Role.TRACED),
    "optimizer.beta1": Field(0.9, FRACTION, Role.TRACED),
    "optimizer.beta2": Field(0.98, FRACTION, Role.TRACED),
    "optimizer.epsilon": Field(1e-9, POSITIVE, Role.TRACED),
    "optimizer.weight_decay": Field(0.0, NOT_NEGATIVE, Role.TRACED),  # Decoupled, on matrices.
    "optimizer.clip_norm": Field(0.0, NOT_NEGATIVE, Role.TRACED),  # Of the gradient. 0: no limit.
    "train.steps": Field(100_000, up_to(limits.INT32), Role.TRACED | Role.RESUMABLE),
    "train.batch_tokens": Field(24_576, up_to(2**28)),  # Rows times max_length, over all devices.
    # Above this many tokens a device, gradients accumulate. Unset: 2,048 on a CPU, and elsewhere
    # the most that the device's memory holds, up to 32,768.
    "train.micro_batch_tokens": Field(int, up_to(limits.INT32), Role.LOCAL),
    "train.label_smoothing": Field(0.1, FRACTION),
    "train.rdrop": Field(0.0, NOT_NEGATIVE),  # The weight of R-Drop's divergence of two passes.
    # Above 0, an exponential average of the weights is scored and loaded.
    "train.ema_decay": Field(0.0, FRACTION, Role.TRACED),
    "train.init_from": Field(str),  # A run whose model, vocabulary and weights to start from.
    "train.freeze": Field(str),  # The weights that stay as they are: "embeddings,encoder/layer_0".
    "train.log_every": Field(100, POSITIVE, Role.RESUMABLE),
    "train.eval_every": Field(1500, POSITIVE, Role.RESUMABLE),
    "train.checkpoint_every": Field(1500, POSITIVE, Role.RESUMABLE),  # The paper's ten minutes.
    "train.keep_checkpoints": Field(5, POSITIVE, Role.RESUMABLE),  # The best on dev is kept too.
    "train.profile_steps": Field(0, NOT_NEGATIVE, Role.RESUMABLE),  # Traced into tensorboard/.
    # The devices that split the batch (-1: all that are left); the batch, the weights and the
    # optimiser's state; and the heads, the feed-forward units and the vocabulary.
    "mesh.data": Field(-1, DEVICES_OR_REST, Role.RESUMABLE),
    "mesh.fsdp": Field(1, POSITIVE, Role.RESUMABLE),
    "mesh.tensor": Field(1, POSITIVE, Role.RESUMABLE),
}

SHARED_FIELDS = {
    "task": Field("translation", TASKS, Role.SIGNED),
    "model.architecture": Field("transformer"),  # Or one of the task's baselines.
    **DATA,
    **all_read_if(IS_TRANSFORMER, TRANSFORMER),
    **all_read_if(IS_NETWORK, NETWORK),
}
# For tasks on the encoder alone: a vector each for the two texts of a pair. Pairs turn it on.
ENCODER_FIELDS = {"model.token_types": Field(False, read_if=(IS_TRANSFORMER,))}
