import random
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from transformer.data.tokenizers.vocabulary import (
    SUBWORDS_FILE,
    check_size,
    load_vocabulary,
    train_subwords,
)
from transformer.errors import UserError

LINES = [f"the  <s> house </s> number {i} <pad> <unk> <0x41>\tis grün" for i in range(100)]
VOCABULARY = train_subwords(LINES, 400)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text())
@example(LINES[0])
@example("  two  spaces \r\n \0 ▁ ▅ ⁇ 👩‍🎨 ქართული e\u0301 ")
def test_any_text_comes_back_in_nfc(text):
    [ids] = VOCABULARY.encode([text])
    assert VOCABULARY.decode([ids]) == [unicodedata.normalize("NFC", text).replace("▁", " ")]
    assert min(ids, default=4) >= 4


def test_special_ids_are_fixed_and_nothing_writable_breaks_a_line():
    assert (VOCABULARY.pad_id, VOCABULARY.bos_id, VOCABULARY.eos_id) == (0, 1, 2)
    assert VOCABULARY.pieces(VOCABULARY.unwritable[:3]) == ["<pad>", "<s>", "<unk>"]
    writable = sorted(set(range(VOCABULARY.size)) - set(VOCABULARY.unwritable))
    assert "\n" not in VOCABULARY.decode([writable])[0]
    assert VOCABULARY.encode([]) == VOCABULARY.decode([]) == []


def test_the_same_lines_give_the_same_bytes():
    assert train_subwords(LINES, 400).files() == VOCABULARY.files()


def test_more_characters_than_entries_are_spelt_in_bytes():
    rng = random.Random(0)
    lines = ["".join(chr(0x4E00 + rng.randrange(2000)) for _ in range(20)) for _ in range(300)]
    for size in (264, 500):
        vocabulary = train_subwords(lines, size)
        assert vocabulary.size <= size
        assert vocabulary.decode(vocabulary.encode(lines)) == lines
    with pytest.raises(UserError, match="at least 264"):
        check_size("bpe", 100)


def test_a_saved_vocabulary_loads(tmp_path):
    with pytest.raises(UserError, match="has no vocabulary"):
        load_vocabulary(tmp_path)
    (tmp_path / SUBWORDS_FILE).write_bytes(VOCABULARY.files()[SUBWORDS_FILE])
    assert load_vocabulary(tmp_path).fingerprint == VOCABULARY.fingerprint


@pytest.mark.parametrize("kept", [0, 1001])
def test_a_damaged_vocabulary_is_refused(tmp_path, kept):
    (tmp_path / SUBWORDS_FILE).write_bytes(VOCABULARY.files()[SUBWORDS_FILE][:kept])
    with pytest.raises(UserError, match="damaged"):
        load_vocabulary(tmp_path)
