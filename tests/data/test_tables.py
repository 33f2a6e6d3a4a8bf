import gzip
import json

import pytest

from transformer.data.corpora import read_pairs
from transformer.errors import UserError

PAIRS = [("Good day", "Guten Tag"), ("A café", "Ein Café")]


@pytest.fixture
def read(tmp_path, make_data):
    def read(name, text, **fields):
        path = tmp_path / name
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return list(read_pairs(make_data(train=path, **fields), str(path)))

    return read


@pytest.mark.parametrize(
    ("name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.CSV.gz", ";")]
)
@pytest.mark.parametrize(
    "table",
    [
        "Good day|Guten Tag\nA café|Ein Café",
        "Good day|Guten Tag|by A. N.\nA café|Ein Café|by N. N.\n",
        "My corpus\n\nGood day|Guten Tag\nA café|Ein Café\n",
        "\ufeffEN| De \r\nGood day|Guten Tag\r\nA cafe\u0301|Ein Café\r\n",
        "My corpus, v2\nMade|today\n|\nen|de\n\nGood day|Guten Tag\n|\n  \nA café|Ein Café\n\n",
        "id|de|note|en\n1|Guten Tag||Good day\n2|Ein Café|x|A café|\n",
        "German|English\nGuten Tag|Good day\nEin Café|A café\n",
        "target|source\nGuten Tag|Good day\nEin Café|A café\n",
        "en|de\nGood day|Guten Tag\nen|de\nA café|Ein Café\n",
    ],
)
def test_an_untidy_table_reads_as_the_clean_one(read, name, separator, table):
    assert read(name, table.replace("|", separator)) == PAIRS


@pytest.mark.parametrize(
    ("table", "seen"),
    [
        ("fr\tes\nBon jour\tBuen día\n", "'fr', 'es'"),
        ("en\tfr\nGood day\tBon jour\n", "'en', 'fr'"),
        ("en\tde\tde\na\tb\tc\n", "'en', 'de', 'de'"),
        ("text_a\ttext_b\nGuten Tag\tGood day\n", "'text_a', 'text_b'"),
        ("left\tright\nGuten Tag\tGood day\n", "'left', 'right'"),
        ("1\tGood day\tGuten Tag\n2\tA café\tEin Café\n", "'1', 'Good day', 'Guten Tag'"),
    ],
)
def test_columns_in_doubt_are_shown_with_how_to_choose(read, table, seen):
    with pytest.raises(UserError, match=rf"{seen}.*data\.columns"):
        read("a.tsv", table)


@pytest.mark.parametrize("columns", ["3,2", "Text_B, text_a"])
def test_columns_are_chosen_by_number_or_name(read, columns):
    table = "id,text_a,text_b\n1,Guten Tag,Good day\n2,Ein Café,A café\n"
    assert read("a.csv", table, columns=columns) == PAIRS


@pytest.mark.parametrize("columns", ["1", "1,1", "0,1", "1,3", "en,fr"])
def test_columns_that_are_not_there_are_refused(read, columns):
    with pytest.raises(UserError, match=r"data\.columns"):
        read("a.tsv", "en\tde\na\tb\n", columns=columns)


def test_quotes_in_a_tsv_are_text(read):
    assert read("a.tsv", '"Go\t"Geh\nnow"\t"jetzt"\n') == [('"Go', '"Geh'), ('now"', '"jetzt"')]


def test_a_tsv_that_a_spreadsheet_quoted_is_pointed_out(read, messages):
    table = 'en\tde\n"Say ""go"""\tSag geh\n'
    read("a.tsv", table)
    assert "name the file .csv" in messages[0]
    assert read("a.csv", table) == [('Say "go"', "Sag geh")]


def test_a_csv_cell_stays_one_line(read):
    table = 'en,de\n"a, ""b""\nc",d\re\nf\n'
    assert read("a.csv", table) == [('a, "b" c', "d\re"), ("f", "")]


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 1, "DE": "Ein Cafe\\u0301", "en": "A café"}',
        '{"translation": {"de": "Ein Café", "en": "A\\ncafé"}}',
    ],
)
def test_json_lines_are_read_by_key(read, line):
    assert read("a.jsonl", f'{{"en": "Good day", "de": "Guten Tag"}}\n\n{line}') == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "en,de\na,b\nYes, sir,Jawohl\n", "line 3, has 3 columns"),
        ("a.tsv", "a b\tc\nd\te\nf\tg\th\n", "line 3, has 3 columns"),
        ("a.csv", 'en,de\n"a,b\nc,d\n', "line 2, is not valid CSV"),
        ("a.csv", "de\nEs ist kalt; leider.\nJa\nNein\n", "only one column"),
        ("a.tsv", '"en"\t"de"\n"a"\t"b"\n', "header in quotes"),
        ("a.tsv", "en\tde\n", "is empty"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a"}\n', "line 2, has the columns 'en'"),
        ("a.jsonl", '{"en": "a", "de": ["b"]}\n', "line 1, .* where text belongs"),
        ("a.jsonl", '{"en": "a", "de": "\\ud83d"}\n', "line 1, .* where text belongs"),
        ("a.json", '[\n{"en": "a", "de": "b"}\n{}]', "not valid JSON.* line 3"),
        ("a.jsonl", '["a", "b"]\n["c", "d"]\n', "line 1, is not a JSON object"),
        ("a.json", '[{"en": "a", "de": "b"}, "c"]', "item 2, is not a JSON object"),
        ("a.xlsx", "PK", "is a spreadsheet"),
    ],
)
def test_a_table_that_cannot_be_read_safely_is_refused(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(name, text)


def test_a_json_array_is_read_as_its_lines_are(read):
    records = [{"de": "Ja", "en": "Yes"}, {"translation": {"en": "No", "de": "Nein"}}]
    assert read("a.json", "\n" + json.dumps(records, indent=2)) == [("Yes", "Ja"), ("No", "Nein")]


@pytest.mark.parametrize(
    "header", ["German text\tEnglish text", "de-DE\ten-US", "Deutsch\tEnglisch"]
)
def test_a_header_that_only_hints_at_the_languages_is_not_read_as_a_pair(read, header):
    with pytest.raises(UserError, match="not clear which"):
        read("a.tsv", f"{header}\nGeh jetzt.\tGo now.\n")


def test_numbered_columns_that_the_header_contradicts_are_refused(read):
    with pytest.raises(UserError, match="not clear which"):
        read("a.tsv", "en\tde\nGo now.\tGeh jetzt.\n", columns="2,1")
