import collections
import math
import os

import numpy as np
import pytest

import transformer
from transformer.baselines import ngrams
from transformer.config import load_config, with_changes
from transformer.data.plain_text import encode
from transformer.data.tokenizers.vocabulary import count_symbols
from transformer.errors import UserError

TOY = ["el perro come", "el perro ladra", "el gato come"]


def fitted(lines, order, smoothing, add_k=1.0):
    vocabulary = count_symbols(lines, "words", 10_000)
    tables = ngrams.count(encode(lines, vocabulary), vocabulary, order, smoothing)
    return ngrams.NGrams(tables, vocabulary, smoothing, add_k), vocabulary


def zipf_lines(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{i % 400}" for i in rng.zipf(1.4, n)) for n in rng.integers(0, 9, count)]


def toy_run(folder, **model):
    (folder / "toy.txt").write_text("\n".join(TOY))
    changes = {"data.train": str(folder / "toy.txt"), "data.dev": str(folder / "toy.txt")}
    changes |= {"model.order": 2} | {f"model.{name}": value for name, value in model.items()}
    config = with_changes(load_config("baselines/ptb_ngram"), changes)
    transformer.train_and_evaluate(config, folder / "run")
    return transformer.load(folder / "run")


def kneser_ney_by_the_book(lines, order, size):
    """Chen and Goodman's equations, on dictionaries."""
    raw = collections.Counter()
    for line in lines:
        words = ("<s>", *line.split(), "</s>")
        for end in range(2, len(words) + 1):
            raw.update(words[start:end] for start in range(max(0, end - order), end))
    preceded = collections.Counter(gram[1:] for gram in raw)
    counts = {g: c if len(g) == order or g[0] == "<s>" else preceded[g] for g, c in raw.items()}
    following, having = collections.defaultdict(dict), collections.Counter()
    for gram, c in counts.items():
        following[gram[:-1]][gram[-1]] = c
        having[len(gram), c] += 1

    def discount(length, c):
        k, y = min(c, 3), having[length, 1] / (having[length, 1] + 2 * having[length, 2])
        return k and k - (k + 1) * y * having[length, k + 1] / having[length, k]

    def probability(word, context):
        lower = probability(word, context[1:]) if context else 1 / size
        if not (seen := following.get(context)):
            return lower
        c, length = seen.get(word, 0), len(context) + 1
        freed = sum(discount(length, other) for other in seen.values())
        return (c - discount(length, c) + freed * lower) / sum(seen.values())

    return probability


def test_the_toy_bigrams_come_out_exactly(tmp_path):
    model = toy_run(tmp_path, smoothing="none")
    assert model.probability("perro", "el") == 2 / 3
    assert model.probability("gato", "el") == 1 / 3
    assert model.probability("come", "perro") == 1 / 2
    assert model.probability("maúlla", "perro") == 0
    assert model.generate("el gato", 4, temperature=0) == " come\nel perro"
    # The three lines have probabilities 1/3, 1/3 and 1/3, over twelve tokens.
    assert model.evaluate()["perplexity"] == pytest.approx(27 ** (1 / 12))


def test_what_unsmoothed_counts_never_saw_is_impossible_and_said_so(tmp_path, capfd):
    model = toy_run(tmp_path, smoothing="none")
    (tmp_path / "new.txt").write_text("el gato ladra")
    assert model.evaluate(data=str(tmp_path / "new.txt"))["perplexity"] == math.inf
    assert "1 of 4 tokens never followed" in capfd.readouterr().err
    with pytest.raises(UserError, match="kneser_ney"):
        model.generate("maúlla")


def test_add_k_follows_its_formula(tmp_path):
    model = toy_run(tmp_path, smoothing="add_k", add_k=0.5)
    size = 5 + 2  # With the end of sentence and <unk>.
    assert model.probability("perro", "el") == pytest.approx(2.5 / (3 + 0.5 * size))
    assert model.probability("maúlla", "perro") == pytest.approx(0.5 / (2 + 0.5 * size))
    assert model.probability("el", "maúlla") == pytest.approx(1 / size)


@pytest.mark.parametrize("smoothing", ["add_k", "kneser_ney"])
@pytest.mark.parametrize("order", [1, 2, 3, 7])
@pytest.mark.parametrize("lines", [TOY, zipf_lines(500, 0)], ids=["toy", "zipf"])
def test_every_smoothed_distribution_sums_to_one_and_scores_the_text(lines, order, smoothing):
    model, vocabulary = fitted(lines, order, smoothing, add_k=0.3)
    text = encode([*lines[:3], "el perro maúlla", *zipf_lines(10, 1)], vocabulary)
    for place, expected in enumerate(model.probabilities(text)):
        distribution = model.distribution(text.tokens[:place].tolist())
        assert distribution.sum() == pytest.approx(1, abs=1e-12)
        assert distribution[text.tokens[place]] == expected > 0


@pytest.mark.parametrize("order", [1, 2, 4])
def test_kneser_ney_matches_the_equations(order):
    lines, held_out = zipf_lines(700, 0), [*zipf_lines(40, 1), "w1 unseen w2"]
    model, vocabulary = fitted(lines, order, "kneser_ney")
    probability, expected = kneser_ney_by_the_book(lines, order, vocabulary.size - 2), []
    for line in held_out:
        words = ("<s>", *line.split(), "</s>")
        for i in range(1, len(words)):
            expected.append(probability(words[i], words[max(0, i - order + 1) : i]))
    np.testing.assert_allclose(model.probabilities(encode(held_out, vocabulary)), expected)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TRANSFORMER_DATA_DIR"), reason="needs the corpora")
def test_kneser_ney_five_grams_score_as_published_on_the_penn_treebank(tmp_path):
    transformer.train_and_evaluate(load_config("baselines/ptb_ngram"), tmp_path)
    report = transformer.load(tmp_path).evaluate("test")
    assert report["tokens"] == 82_430
    assert report["perplexity"] == pytest.approx(141.2, rel=0.02)
