"""Multi30k: English and German image captions (Elliott, Frank, Sima'an and Specia, 2016)."""

from pathlib import Path

from transformer.data.corpora.downloads import Download, fetch

URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1"
)
SPLITS = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
LANGUAGES = "en", "de"
PREFIXES = {"tok": "tok/{}.lc.norm.tok", "raw": "raw/{}"}
SHA256 = {
    "raw/test.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "raw/test.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "raw/train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "raw/train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "raw/dev.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "raw/dev.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "tok/test.de": "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4",
    "tok/test.en": "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
    "tok/train.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
    "tok/train.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "tok/dev.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
    "tok/dev.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
}


def files(form: str, root: Path, split: str) -> Path:
    """Returns the prefix of a split's files, tokenised ("tok") or "raw", and downloads them."""
    wanted = [_download(root, form, split, language) for language in LANGUAGES]
    if not all(download.path.is_file() for download in wanted):
        wanted = [_download(root, form, one, language) for one in SPLITS for language in LANGUAGES]
    fetch(wanted)
    return root / "multi30k" / PREFIXES[form].format(SPLITS[split])


def _download(root: Path, form: str, split: str, language: str) -> Download:
    compression = ".gz" if form == "raw" else ""
    name = f"{PREFIXES[form].format(SPLITS[split])}.{language}{compression}"
    return Download(f"{URL}/{name}", SHA256[f"{form}/{split}.{language}"], root / "multi30k" / name)
