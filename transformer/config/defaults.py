"""Every field, with its default and its meaning. The defaults are the paper's base model.

A saved run takes the default of any field that was added after it, so a new field's default must
leave the behaviour as it was.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def default_config() -> ConfigDict:
    """Transformer base on WMT 2014 English-German. Locked: a misspelt field is an error."""
    config = ConfigDict()
    config.task = "translation"  # Or language_model, masked_lm or classification.
    config.seed = 0  # Initial weights, batch order and dropout; not the vocabulary or dev set.

    config.data = data = ConfigDict()
    # phrases, multi30k, multi30k_raw, tatoeba, wmt14 or tfds:NAME. Plain text: shakespeare or ptb.
    # Labelled text: sst2. Empty in an imported run, which has no corpus.
    data.corpus = "wmt14"
    data.dir = placeholder(str)  # Where corpora lie. Unset: $TRANSFORMER_DATA_DIR, or the cache.
    # Your own files, which replace `corpus`: a path prefix (corpus/train for corpus/train.en and
    # corpus/train.de), a table, a folder, a glob or a pipe, or several of these joined by commas.
    # A language model takes plain text files too.
    data.train = placeholder(str)
    data.dev = placeholder(str)  # Unset: `dev_size` examples are held out of `train`.
    data.test = placeholder(str)
    data.dev_size = 1000  # At most a tenth of the corpus.
    data.source_lang = placeholder(str)  # Unset: the corpus's own, and en for your files.
    data.target_lang = placeholder(str)  # Unset: the corpus's own, and de for your files.
    data.source_prefix = placeholder(str)  # Put before every source. Unset: the parent's, or none.
    # A table's columns, by name or from 1, where its header leaves doubt: "2,1", "title+body,tag".
    data.columns = placeholder(str)
    data.format = placeholder(str)  # text, tsv, csv, jsonl or parquet. Unset: by the extension.
    data.encoding = "utf-8-sig"
    # The share of your training files that may be left out, cut short or read as unknown tokens.
    data.max_lost = 0.05
    data.max_overlap = 0.05  # The share of a scored set that may also stand in the training set.
    data.max_unknown = 0.25  # The share of a scored set's tokens that the vocabulary may lack.
    data.prepare = True  # Give new text the case, tokenising and spaces of the training text.
    # The rules by which the run's own files are read. Training sets it: see runs/migration.py.
    data.reader_version = 2
    data.tokenized = placeholder(bool)  # True: BLEU splits at spaces only. Unset: as the corpus is.
    data.bleu_tokenizer = placeholder(str)  # 13a, intl, zh, char or none. Unset: by the script.
    data.text_pairs = placeholder(bool)  # A classifier reads two texts. Unset: as its file has.
    data.labels = placeholder(str)  # A classifier's, as a JSON list. Unset: those seen in training.
    data.tokenizer = "bpe"  # bpe, characters or words. An imported run has its own: imported.
    data.vocab_size = 36_992  # The paper's "about 37,000", as a multiple of 128.
    data.max_length = 128  # Tokens in a packed row. Longer training pairs are left out.
    # A language model is scored in rows that overlap, so that each token sees at least so many.
    data.min_context = 1

    config.model = model = ConfigDict()
    # transformer, or a baseline: rnn, lstm or gru; for a language model also ngram or bengio.
    model.architecture = "transformer"
    model.d_model = 512
    model.d_ff = 2048
    model.num_heads = 8
    model.d_key = placeholder(int)  # Unset: d_model / num_heads.
    model.d_value = placeholder(int)  # Unset: d_model / num_heads.
    model.encoder_layers = 6
    model.decoder_layers = 6
    model.dropout = 0.1  # On each sub-layer's output, and on embeddings plus positions.
    model.attention_dropout = 0.0  # On the attention weights.
    model.norm = "post"  # post: Norm(x + F(x)). pre: x + F(Norm(x)), and a last Norm.
    model.norm_kind = "layer"  # layer or rms.
    model.norm_epsilon = 1e-5
    # sinusoidal (interleaved), sinusoidal_halves (sines, then cosines), learned, rotary, or
    # relative (T5's bucketed bias on the scores).
    model.positions = "sinusoidal"
    model.max_positions = placeholder(int)  # Rows of a learned table. Unset: data.max_length.
    model.activation = "relu"  # relu, gelu, gelu_tanh or swish.
    model.gated = False  # activation(x W) * (x V) in the feed-forward network.
    model.tie_embeddings = True  # One matrix for both embeddings and the output layer, or three.
    model.scale_embeddings = True  # Multiply embeddings by the square root of d_model.
    model.embedding_norm = False  # Normalise embeddings plus positions, as BERT does.
    model.token_types = False  # A vector each for the first and second text. Pairs turn it on.
    model.attention_bias = False  # Biases on the four attention projections.
    model.feed_forward_bias = True
    model.output_bias = False  # A bias on the logits.
    # Of the arithmetic. auto: bfloat16 on a TPU or a GPU from Ampere on, and else float32. With
    # auto, losses and perplexities are scored in float32 everywhere.
    model.dtype = "auto"
    # auto: cuDNN's attention where it fits. hopper: also our kernels, on an H100 or H200.
    # plain: neither.
    model.kernels = "auto"
    model.remat = False  # Recompute each layer in the backward pass, to save memory.
    model.order = 5  # ngram and bengio predict a token from the order - 1 before it.
    model.smoothing = "kneser_ney"  # Of ngram's counts: none, add_k or kneser_ney.
    model.add_k = 1.0  # What add_k adds to every count.
    model.bahdanau = True  # Whether a recurrent translator attends to its source.

    config.optimizer = optimizer = ConfigDict()
    optimizer.name = "adam"  # adam, adamw, or muon (on the layers' matrices, Adam on the rest).
    optimizer.learning_rate = placeholder(float)  # The peak. Unset: (d_model * warmup_steps)^-0.5.
    optimizer.schedule = "inverse_sqrt"  # After warm-up: inverse_sqrt, linear, cosine or constant.
    optimizer.warmup_steps = 4000
    optimizer.beta1 = 0.9
    optimizer.beta2 = 0.98
    optimizer.epsilon = 1e-9
    optimizer.weight_decay = 0.0  # Decoupled, on matrices. Needs adamw or muon.
    optimizer.clip_norm = 0.0  # The most that the gradient's norm may be. 0: no clipping.

    config.train = train = ConfigDict()
    train.steps = 100_000
    train.batch_tokens = 24_576  # Rows times data.max_length, a step, over all devices.
    # Above this many tokens a device, gradients accumulate. Unset: 2,048 on a CPU, and elsewhere
    # the most that the device's memory holds, up to 32,768.
    train.micro_batch_tokens = placeholder(int)
    train.label_smoothing = 0.1
    train.mask_rate = 0.15  # The share of tokens that masked_lm predicts.
    train.rdrop = 0.0  # R-Drop: the weight of the divergence between two dropout passes.
    train.ema_decay = 0.0  # Above 0, an exponential average of the weights is scored and loaded.
    train.log_every = 100
    train.eval_every = 1500
    train.checkpoint_every = 1500  # The paper's ten minutes, at its 0.4 seconds a step.
    train.keep_checkpoints = 5  # The latest so many; the best on dev is kept as well.
    train.init_from = placeholder(str)  # A run whose model, vocabulary and weights to start from.
    train.profile_steps = 0  # Record a profiler trace of so many steps, into tensorboard/.

    config.decode = decode = ConfigDict()
    decode.beam_size = 4  # 1 is greedy.
    decode.length_penalty = 0.6  # Scores are log-probabilities over ((5 + length) / 6) ** this.
    decode.extra_length = 50  # An output has at most its input's length plus so many tokens.
    # Translate each sentence of a line alone. Unset: if training had one sentence a line.
    decode.split_sentences = placeholder(bool)

    config.mesh = mesh = ConfigDict()
    mesh.data = -1  # Devices that split the batch. -1: all that the other two leave.
    mesh.fsdp = 1  # Devices that split the batch, the weights and the optimiser's state.
    mesh.tensor = 1  # Devices that split the heads, the feed-forward units and the vocabulary.

    return config.lock()
