import functools
import json
import math
import os

import jax
import numpy as np
import pytest

import transformer
from tests.support import random_params, small_config
from transformer.config import load_config, with_changes
from transformer.data import plain_text, splits
from transformer.data.text.packing import pad
from transformer.data.tokenizers.vocabulary import count_symbols, train_subwords
from transformer.errors import UserError
from transformer.models.weights import count_parameters
from transformer.tasks.language_model import TASK
from transformer.tasks.language_model.data import prepare
from transformer.tasks.language_model.detokenize import detokenize
from transformer.tasks.language_model.objective import NextInText, build_model
from transformer.training.parameters import specs_of

VERSE = ["the cat sat on the mat", "", "a naïve dog dug"]
CHARACTERS = count_symbols(VERSE, "characters", 100)
LENGTH = 32
VARIANTS = {
    "rotary": {"positions": "rotary", "norm_kind": "rms", "gated": True},
    "learned": {"positions": "learned"},
    "relative": {"positions": "relative"},
    "bengio": {"architecture": "bengio", "order": 4},
    "lstm": {"architecture": "lstm", "decoder_layers": 2},
    "gru": {"architecture": "gru"},
    "rnn": {"architecture": "rnn"},
}
QUICK = ("rotary", "bengio", "lstm")
every_variant = pytest.mark.parametrize(
    "variant", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in VARIANTS]
)


def text_config(**changes):
    fields = {"data__tokenizer": "characters", "data__max_length": LENGTH} | changes
    return small_config(task="language_model", train__label_smoothing=0.0, **fields)


@functools.cache
def untrained(variant):
    """With a function from ids to the log-probabilities after the last, by one full pass."""
    config = text_config(**{f"model.{name}": x for name, x in VARIANTS[variant].items()})
    network = build_model(config, CHARACTERS.size)
    params = random_params(network, pad([[3]], 1, 1))
    apply = jax.jit(lambda text: jax.nn.log_softmax(network.apply({"params": params}, text)))

    def after(ids):
        return np.array(apply(pad([ids], 1, LENGTH)))[0, len(ids) - 1]

    return TASK.predictor(config, CHARACTERS, params), after


@pytest.fixture(scope="module")
def verse_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verse")
    (folder / "verse.txt").write_text("\n".join(VERSE * 40), "utf-8")
    config = text_config(
        data__train=str(folder / "verse.txt"),
        model__dropout=0.0,
        optimizer__learning_rate=0.03,
        train__steps=150,
        train__log_every=150,
        train__checkpoint_every=150,
        **{f"model.{name}": x for name, x in VARIANTS["rotary"].items()},
    )
    transformer.train_and_evaluate(config, folder / "run")
    return folder / "run"


@every_variant
@pytest.mark.parametrize("prompt", ["", "t", "the cat\na d"])
def test_greedy_text_through_the_cache_is_that_of_full_passes(variant, prompt):
    model, after = untrained(variant)
    ids = model.encode_prompt(prompt)
    start = len(ids)
    while len(ids) <= LENGTH:
        log_probs = after(ids)
        log_probs[list(CHARACTERS.unwritable)] = -np.inf
        ids.append(int(log_probs.argmax()))
    expected = "".join(CHARACTERS.pieces(ids[start:])).replace("</s>", "\n")
    assert model.generate(prompt, len(expected), temperature=0) == expected


@every_variant
@pytest.mark.parametrize("min_context", [1, 20, LENGTH])
def test_every_token_is_scored_once_with_the_context_that_is_promised(variant, min_context):
    model, after = untrained(variant)
    config = with_changes(model.config, {"data.min_context": min_context})
    text = plain_text.encode(VERSE * 2, CHARACTERS)
    ids, stride = [CHARACTERS.eos_id, *text.tokens.tolist()], LENGTH - min_context + 1
    expected = []
    for place in range(len(text.tokens)):
        row = max(0, math.ceil((place + 1 - LENGTH) / stride))
        first = min(row * stride, len(text.tokens) - LENGTH)
        assert min(place + 1, min_context) <= place + 1 - first <= LENGTH
        expected.append(-after(ids[first : place + 1])[ids[place + 1]])
    found = TASK.predictor(config, CHARACTERS, model.params).token_losses(text)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_trained_model_recites_its_text_far_beyond_its_context(verse_run, command):
    expected = "\n".join(VERSE * 4)
    flags = "--temperature", 0, "--max-tokens", len(expected) - 9
    assert command("generate", verse_run, "--prompt", expected[:9], *flags)[:2] == (
        0,
        expected + "\n",
    )


def test_samples_depend_on_the_seed_and_top_k_of_one_is_greedy():
    model, _ = untrained("rotary")
    assert model.generate("a", 20, seed=1) == "".join(model.stream("a", 20, seed=1))
    assert model.generate("a", 20, seed=1) != model.generate("a", 20, seed=2)
    assert model.generate("a", 20, top_k=1) == model.generate("a", 20, temperature=0)


def test_the_report_the_lines_and_the_training_log_agree(verse_run, command):
    report, model = (
        json.loads(command("evaluate", verse_run, "--json")[1]),
        transformer.load(verse_run),
    )
    lines = splits.read_split(plain_text.RECORDS, model.config.data, "dev")
    items = model.evaluator().scored().per_example["loss"].statistics
    assert items[:, 1].tolist() == [len(line) + 1 for line in lines]
    assert report["loss"] == pytest.approx(items[:, 0].sum() / report["tokens"])
    assert report["perplexity"] == pytest.approx(math.exp(report["loss"]))
    logged = json.loads((verse_run / "metrics.jsonl").read_text().splitlines()[-1])
    assert logged["dev/loss"] == pytest.approx(report["loss"], abs=1e-6)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["generate", "--prompt", "a" * 33], "33 tokens, and the model's context is 32"),
        (["generate", "--prompt", "a\udcff"], "not UTF-8"),
        (["generate", "--top-p", "0"], "top-p"),
        (["evaluate", "--split", "test"], "no test split"),
        (["evaluate", "--config.data.min_context=33"], "above data.max_length"),
        (["translate"], "no `translate` command"),
    ],
)
def test_mistakes_get_a_message_and_no_output(verse_run, command, argv, message):
    status, out, err = command(argv[0], verse_run, *argv[1:])
    assert (status, out) == (2, "") and message in err


def test_an_unknown_character_in_the_prompt_is_reported(verse_run, command):
    status, out, err = command("generate", verse_run, "--prompt", "the 猫", "--max-tokens", 3)
    assert status == 0 and out.startswith("the 猫") and "'猫'" in err


def test_streaming_keeps_spaces_and_never_splits_a_character():
    vocabulary, text = train_subwords(VERSE * 5, 300), "the  cat 猫🙂 sat\n\n a dog"
    ids = plain_text.encode(text.split("\n"), vocabulary).tokens[:-1].tolist()
    [prompt] = vocabulary.encode(["the"])
    pieces = list(detokenize(vocabulary, prompt, ids[len(prompt) :], vocabulary.eos_id))
    assert "the" + "".join(pieces) == text
    assert {"猫", "🙂"} <= set(pieces)


def test_gpt_3_counts_to_175_billion_without_being_allocated():
    d, layers, tokens, context = 12_288, 96, 50_257, 2048
    config = text_config(data__max_length=context, model__positions="learned")
    config.model.update(d_model=d, d_ff=4 * d, num_heads=96, decoder_layers=layers)
    config.model.attention_bias = True
    count = count_parameters(specs_of(NextInText(build_model(config, tokens), 0)))
    assert count == layers * (12 * d * d + 13 * d) + (tokens + context + 2) * d
    assert round(count / 1e9) == 175


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TRANSFORMER_DATA_DIR"), reason="needs the corpora")
def test_the_shakespeare_presets_have_nanogpts_split_and_number_of_tokens():
    quick, full = load_config("shakespeare_quick"), load_config("shakespeare")
    assert quick.train.steps * quick.train.batch_tokens == 2000 * 12 * 64
    assert full.train.steps * full.train.batch_tokens <= 5000 * 64 * 256
    prepared = prepare(quick)
    # nanoGPT cuts at 1,003,854 characters, two before the end of a line.
    assert len(prepared.train.text.tokens) == 1_003_854 + 2
    assert sum(len(line) + 1 for line in prepared.dev) == 111_540 - 2


def test_a_baseline_is_refused_for_a_task_that_it_cannot_do(tmp_path):
    with pytest.raises(UserError, match="ngram is for language_model, not for translation"):
        transformer.train_and_evaluate(small_config(model__architecture="ngram"), tmp_path)
