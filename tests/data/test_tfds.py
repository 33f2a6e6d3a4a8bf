"""The real wmt14_translate builder, on small archives in the real layout."""

import io
import tarfile

import pooch
import pytest

from transformer.data import tfds
from transformer.data.corpora import read_split, survey_training
from transformer.data.parallel import prepare
from transformer.errors import UserError

STEMS = {
    "training-parallel-europarl-v7.tgz": "training/europarl-v7.de-en",
    "training-parallel-commoncrawl.tgz": "commoncrawl.de-en",
    "training-parallel-nc-v9.tgz": "training/news-commentary-v9.de-en",
}
TRAIN = [(f"one\rline {i}", f"eine Zeile für {i}") for i in range(30)]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", refuse)


def write_archives(folder, dev="Grüße"):
    archives = {
        name: {
            f"{stem}.{language}": "".join(f"{pair[side]}\n" for pair in TRAIN[i::3])
            for side, language in enumerate(("en", "de"))
        }
        for i, (name, stem) in enumerate(STEMS.items())
    }
    archives["dev.tgz"] = {
        "dev/newstest2013.en": "Greetings\n",
        "dev/newstest2013.de": f"{dev}\n",
        "dev/newstest2014-deen-ref.en.sgm": '<doc>\n<seg id="1">A trial</seg>\n</doc>\n',
        "dev/newstest2014-deen-src.de.sgm": '<doc>\n<seg id="1">Eine Prüfung</seg>\n</doc>\n',
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, members in archives.items():
        with tarfile.open(folder / name, "w:gz") as archive:
            for member, text in members.items():
                info = tarfile.TarInfo(member)
                info.size = len(text.encode())
                archive.addfile(info, io.BytesIO(text.encode()))


def test_wmt14_is_built_from_its_archives(make_data, tmp_path, capsys):
    folder = tmp_path / "corpora" / "wmt14_translate"
    write_archives(folder)
    data = make_data(corpus="wmt14")
    assert prepare(data).dev == [("Greetings", "Grüße")]
    assert sorted(survey_training(data).pairs("")) == sorted(TRAIN)
    assert read_split(data, "test") == [("A trial", "Eine Prüfung")]
    assert len(list(folder.parent.rglob("*"))) == 5
    assert not capsys.readouterr().out

    write_archives(folder, dev="Hallo")
    named = make_data(corpus="tfds:wmt14_translate/de-en")
    assert read_split(named, "dev") == [("Hallo", "Greetings")]


def test_downloading_does_not_lead_to_a_second_build(make_data, monkeypatch, messages):
    monkeypatch.setattr(tfds, "fetch", lambda wanted: write_archives(wanted[0].path.parent))
    for split in ("dev", "test"):
        assert len(read_split(make_data(corpus="wmt14"), split)) == 1
    assert sum("Building" in message for message in messages) == 1


def test_with_no_network_every_archive_is_named(make_data):
    with pytest.raises(UserError, match=r"(?s)corpora/wmt14_translate.*--config=tiny") as error:
        prepare(make_data(corpus="wmt14"))
    assert all(name in str(error.value) for name in [*STEMS, "dev.tgz"])


def test_a_damaged_archive_is_refused(make_data, tmp_path):
    folder = tmp_path / "corpora" / "wmt14_translate"
    write_archives(folder)
    (folder / "dev.tgz").write_bytes(b"<html>")
    with pytest.raises(UserError, match=r"dev\.tgz"):
        read_split(make_data(corpus="wmt14"), "dev")


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_such_set", "cannot load"), ("wmt14_translate", "has cs, en, not en and de")],
)
def test_a_dataset_without_the_languages_is_refused(make_data, name, message):
    with pytest.raises(UserError, match=message):
        read_split(make_data(corpus=f"tfds:{name}", source_lang="en", target_lang="de"), "dev")
