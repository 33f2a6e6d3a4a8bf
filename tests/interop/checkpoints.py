"""Small Hugging Face models with their tokenizers, made by transformers itself."""

import io
import json
import string

import pytest
import sentencepiece
from tokenizers import implementations

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

ENGLISH = ["The small boat left the harbour.", "Nobody saw it again, not once!", "Is it far?"]
GERMAN = ["Das kleine Boot verließ den Hafen.", "Niemand sah es wieder, nie!", "Ist es weit?"]
CORPUS = [*ENGLISH, *GERMAN, string.ascii_letters + ": / < > [ ] | _ 0"]


def spm(lines, size, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def pieces_of(model):
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]


def gpt2(folder, **settings):
    learnt = implementations.ByteLevelBPETokenizer()
    learnt.train_from_iterator(
        CORPUS, 300, min_frequency=1, show_progress=False, special_tokens=["<|endoftext|>"]
    )
    learnt.save_model(str(folder))
    tokenizer = hf.GPT2Tokenizer.from_pretrained(folder)
    ids = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    sizes = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 64}
    config = hf.GPT2Config(vocab_size=len(tokenizer), **sizes, **ids, **settings)
    return hf.GPT2LMHeadModel(config), tokenizer


def bert(folder, kind="BertForMaskedLM", **settings):
    letters = [*string.ascii_lowercase, *"[].,!?"]
    pieces = ["[PAD]", "the", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    (folder / "vocab.txt").write_text("\n".join([*pieces, *(f"##{x}" for x in letters)]))
    tokenizer = hf.BertTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 64}
    sizes |= {"num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    return getattr(hf, kind)(hf.BertConfig(**sizes, **settings)), tokenizer


def t5(folder, **settings):
    model = spm(CORPUS, 100, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    (folder / "spiece.model").write_bytes(model)
    vocab = [*pieces_of(model), ("<extra_id_0>", 0.0)]
    tokenizer = hf.T5Tokenizer(vocab=vocab, extra_ids=1)
    sizes = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2}
    sizes |= {"num_decoder_layers": 1, "vocab_size": len(tokenizer) + 3}
    config = hf.T5Config(decoder_start_token_id=0, **sizes, **settings)
    model = hf.T5ForConditionalGeneration(config)
    if settings.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    return model, tokenizer


def marian(folder, **settings):
    pieces = set()
    for side, lines in ("source", ENGLISH), ("target", GERMAN):
        (folder / f"{side}.spm").write_bytes(model := spm(lines, 50, model_type="bpe"))
        pieces |= {piece for piece, _ in pieces_of(model)[3:]}
    in_order = ["</s>", "<unk>", ">>de<<", *sorted(pieces), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(in_order)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer, last = (
        hf.MarianTokenizer(*files, source_lang="en", target_lang="fr"),
        len(pieces) + 3,
    )
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = hf.MarianConfig(
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
        **{"vocab_size": last + 1, "pad_token_id": last, "decoder_start_token_id": last},
        **{"d_model": 16, "activation_function": "swish", "scale_embedding": True, **settings},
    )
    return hf.MarianMTModel(config), tokenizer


def edit_json(path, **settings):
    saved = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(saved | settings))
