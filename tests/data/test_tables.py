import csv
import gzip
import io
import json

import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data.support import (
    read_pairs,
)
from transformer.errors import UserError

PAIRS = [("Good day", "Guten Tag"), ("A café", "Ein Café")]


@pytest.fixture
def read(tmp_path, make_data):
    def read(name, text, insists=True, **fields):
        path = tmp_path / name
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return list(read_pairs(make_data(train=path, **fields), str(path), insists=insists))

    return read


@pytest.mark.parametrize(
    ("name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.CSV.gz", ";")]
)
@pytest.mark.parametrize(
    "table",
    [
        "Good day|Guten Tag\nA café|Ein Café",
        "Good day|Guten Tag|CC BY (A. N.)\nA café|Ein Café|CC BY (N. N.)\n",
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
        ("en\ten\tde\na\tb\tc\n", "'en', 'en', 'de'"),
        ("news\tGood day.\tGuten Tag.\nlaw\tA café.\tEin Café.\n", "'news', 'Good day.'"),
        ("Good day.\tBonjour, madame.\tGuten Tag.\n", "'Good day.', 'Bonjour, madame.'"),
        ("source\ttext\ttarget\nnews\tGood day.\tGuten Tag.\n", "'source', 'text', 'target'"),
        ("instruction\tinput\toutput\nShorten\tGood day\tHi\n", "'instruction', 'input'"),
        ("1\tGuten Tag\n2\tJa\n3\tNein\n", "'1', 'Guten Tag'"),
        ("en\tde\tde_alt\nGo now.\tGeh jetzt.\tGeh nun.\n", "'en', 'de', 'de_alt'"),
        ("Go on now.\tGeh jetzt.\tGeh nun.\n", "'Go on now.', 'Geh jetzt.'"),
        ("source\tbody\ttarget\ndoc-1\tYes\tJa\n", "'source', 'body', 'target'"),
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


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text('a ,"\n', max_size=6).map("x{}y".format)] * 2), min_size=1))
def test_a_tsv_reads_back_as_python_wrote_it(read, quoting, pairs):
    csv.writer(table := io.StringIO(), "excel-tab", quoting=quoting).writerows(
        [("en", "de"), *pairs]
    )
    wanted = [tuple(text.replace("\n", " ") for text in pair) for pair in pairs]
    assert read("a.tsv", table.getvalue()) == wanted


def test_a_spreadsheets_quotes_around_commas_are_dropped_and_those_of_dialogue_kept(read):
    assert read("a.tsv", 'Go\tGeh\n"Go, now"\t"Geh, jetzt"\n"No, no"\tNein\n')[1:] == [
        ("Go, now", "Geh, jetzt"),
        ("No, no", "Nein"),
    ]
    assert read("a.tsv", 'Go\tGeh\n"Go."\t"Geh."\n')[1] == ('"Go."', '"Geh."')
    assert read("a.tsv", 'A\tEin\n"5"""\tZoll\n', format="tsv")[1] == ('"5"""', "Zoll")


@pytest.mark.parametrize("row", ["Input\tOutput", "Source\tTarget"])
@pytest.mark.parametrize("others", [["Dog\tHund", "Tea\tTee"], ["I see a dog.\tIch sehe ihn."] * 3])
def test_a_row_of_the_text_is_not_taken_for_a_header(read, row, others):
    rows = [*others, row, others[0]]
    assert read("a.tsv", "\n".join(rows)) == [tuple(row.split("\t")) for row in rows]


def test_an_instruction_is_used_or_refused_and_never_lost(read):
    records = [
        {"instruction": "Say it in German.", "input": "Good day", "output": "Guten Tag"},
        {"instruction": "Name a drink.", "input": "", "output": "Tea"},
    ]
    with pytest.raises(UserError, match=r"'instruction'.*A \+ joins"):
        read("a.json", json.dumps(records))
    assert read("a.json", json.dumps(records), columns="instruction+input,output") == [
        ("Say it in German. Good day", "Guten Tag"),
        ("Name a drink.", "Tea"),
    ]


@pytest.mark.parametrize("table", ["id,English,Terjemahan\n1,Yes.,Ya.\n", "id,en\n1,Yes.\n"])
def test_row_numbers_are_not_indonesian(read, table):
    with pytest.raises(UserError, match="not clear"):
        read("a.csv", table, target_lang="id")
    assert read("a.csv", "en,id\nYes.,Ya.\n", target_lang="id") == [("Yes.", "Ya.")]


def test_an_instruction_that_first_comes_late_is_not_lost(read):
    records = [{"input": "Yes", "output": "Ja"}] * 150
    records.append({"input": "No", "output": "NO", "instruction": "Shout"})
    with pytest.raises(UserError, match=r"item 151.*'instruction'"):
        read("a.json", json.dumps(records))


def test_references_to_source_files_are_not_translations(read):
    assert read("a.csv", "references,en,de\nsrc/main.c:12,Yes,Ja\n") == [("Yes", "Ja")]


@pytest.mark.parametrize("header", ["en-US\tde-DE", "eng\tdeu", "English text\tGerman text"])
def test_numbers_that_were_given_for_another_file_never_swap_a_header(read, header):
    assert read("a.tsv", "en\tde\nGo now.\tGeh.\n", False, columns="2,1") == [("Go now.", "Geh.")]
    with pytest.raises(UserError, match="not clear which"):
        read("a.tsv", f"{header}\nGo now.\tGeh jetzt.\n", False, columns="2,1")


def test_keys_have_no_order_to_be_numbered_by(read):
    lines = '{"eng": "Yes", "ger": "Ja"}\n{"ger": "Nein", "eng": "No"}\n'
    with pytest.raises(UserError, match="numbers are not taken"):
        read("a.jsonl", lines, columns="1,2")
    assert read("a.jsonl", lines, columns="eng,ger") == [("Yes", "Ja"), ("No", "Nein")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "Good day.\tGuten Tag.\tSchönen Tag.\nA café.\tEin Café.\t\n"),
        ("a.csv", "de,en,de\nGuten Tag.,Good day.,Schönen Tag.\nEin Café.,A café.,\n"),
        ("a.csv", "source,ref1,ref2\nGood day.,Guten Tag.,Schönen Tag.\nA café.,,Ein Café.\n"),
        (
            "a.jsonl",
            '{"en": "Good day.", "de": ["Guten Tag.", "Schönen Tag."]}\n'
            '{"en": "A café.", "de": "Ein Café."}',
        ),
    ],
    ids=["no header", "a language twice", "numbered", "a list"],
)
def test_further_references_are_read(read, name, text):
    assert read(name, text, insists=False) == [
        ("Good day.", "Guten Tag.", "Schönen Tag."),
        ("A café.", "Ein Café."),
    ]


def test_parquet_is_read_as_records_are(tmp_path, make_data):
    rows = [{"id": i, "translation": {"de": de, "en": en}} for i, (en, de) in enumerate(PAIRS)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert list(read_pairs(make_data(), str(tmp_path / "a.parquet"))) == PAIRS


def test_sgml_is_refused_by_name_unless_it_is_asked_for(write_pairs, make_data):
    lines = ['<srcset setid="x">', '<seg id="1">Yes</seg>']
    prefix = str(write_pairs("a", [(line, line) for line in lines]))
    with pytest.raises(UserError, match=r"is SGML.*data\.format=text"):
        list(read_pairs(make_data(), prefix))
    assert len(list(read_pairs(make_data(format="text"), prefix))) == 2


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
        ("a.tmx", '<?xml version="1.0"?>\n<tmx version="1.4">\n<header/>\n', "is TMX"),
        ("a.xlf", '<xliff version="1.2">\n', "is XLIFF"),
        ("a.zip", "PK", "is an archive"),
        ("a.parquet", "en,de\n", "cannot be read as Parquet"),
        (
            "a.jsonl",
            '{"en": "a", "de": "b", "x": ' + "[" * 101 + "]" * 101 + "}",
            "nested over 100",
        ),
        ("a.json", '[{"en": "a", "de": "b", "x": ' + "[" * 99_999, "nested over 100"),
        ("a.jsonl", '{"source": "news", "text": "Yes.", "target": "Ja."}', "'text'.* not clear"),
        ("a.tsv", "Yes.\tJa.\nNo.\tNein.\nGo.\tGeh.\nde\ten\nTee.\tTea.\n", "above the header"),
        ("a.tsv", "en\tde\n", "is empty"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a"}\n', "line 2, has the columns 'en'"),
        ("a.jsonl", '{"en": "a", "de": {"b": 1}}\n', "line 1, .* where text belongs"),
        ("a.jsonl", '{"en": "a", "de": "\\ud83d"}\n', "line 1, .* where text belongs"),
        ("a.json", '[\n{"en": "a", "de": "b"}\n{}]', "not valid JSON.* line 3"),
        ("a.jsonl", '["a", "b"]\n["c", "d"]\n', "line 1, is not a JSON object"),
        ("a.json", '[{"en": "a", "de": "b"}, "c"]', "item 2, is not a JSON object"),
        ("a.xlsx", "PK", "is a spreadsheet"),
    ],
    ids=lambda x: x[:40],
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
