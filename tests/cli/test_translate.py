import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
import sacrebleu

from tests.support import spawn


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines), "utf-8")
    return path


def test_evaluate_gives_sacrebleus_figures_for_what_translate_writes(
    command, run_copy, dev_pairs, tmp_path
):
    sources, references = zip(*dev_pairs, strict=True)
    source, output = write(tmp_path / "in", sources), tmp_path / "out"
    assert command("translate", run_copy, "--input", source, "--output", output)[0] == 0
    lines = output.read_text("utf-8").split("\n")[:-1]
    report = json.loads(command("evaluate", run_copy, "--json")[1])

    bleu = sacrebleu.BLEU()
    assert report["bleu"] == bleu.corpus_score(lines, [references]).score > 80
    assert report["signature"] == str(bleu.get_signature())
    assert report["chrf"] == sacrebleu.corpus_chrf(lines, [references]).score
    assert report["bleu_interval"][0] < report["bleu"] < report["bleu_interval"][1]
    assert sum(row["sentences"] for row in report["bleu_by_length"]) == len(lines)
    assert (run_copy / report["translations"]).read_bytes() == output.read_bytes()
    logged = json.loads((run_copy / "metrics.jsonl").read_text().splitlines()[-1])
    assert (logged["dev/bleu"], logged["dev/loss"]) == pytest.approx(
        (report["bleu"], report["loss"])
    )


def test_n_best_and_score_agree_with_the_plain_translation(
    command, trained_run, dev_pairs, tmp_path
):
    source = write(tmp_path / "pairs.es", [source for source, _ in dev_pairs[:12]])
    plain = command("translate", trained_run, "--input", source)[1].splitlines()
    lines = command("translate", trained_run, "--input", source, "--n-best", 3)[1].splitlines()
    lists = [json.loads(line)["hypotheses"] for line in lines]
    assert [found[0]["text"] for found in lists] == plain
    assert all(a["score"] >= b["score"] >= c["score"] for a, b, c in lists)
    write(tmp_path / "pairs.en", plain)
    scores = command("score", trained_run, "--data", tmp_path / "pairs")[1].split()
    assert list(map(float, scores)) == pytest.approx([f[0]["log_prob"] for f in lists], abs=1e-3)


def test_a_line_past_the_limit_is_named_and_the_output_is_left_alone(
    command, trained_run, tmp_path
):
    source = write(tmp_path / "in", ["hace 2 horas", "3 de marzo " * 1000])
    output = write(tmp_path / "out", ["mine"])
    status, _, error = command("translate", trained_run, "--input", source, "--output", output)
    assert (status, output.read_text()) == (2, "mine\n")
    assert "Line 2 has" in error and "1,024" in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--checkpoint", "7"], "are 100, 200, 300"),
        (["--checkpoint", "avg:4"], "not 4 checkpoints"),
        (["--n-best", "9"], "beam size of at least 9"),
        (["--top-k", "3"], "need --sample"),
        (["--sample", "--top-p", "0"], "top-p"),
        (["--length-penalty", "-1"], "length penalty"),
        (["--config.model.norm=post"], "trained with 'pre'"),
        (["--config.decode.extra_length=-9"], "decode.extra_length"),
        (["--encoding", "utf8x"], "no encoding"),
        (["--input", "absent.txt"], "absent.txt"),
        (["--output", "absent/out.txt"], "no folder absent"),
    ],
)
def test_a_mistake_gets_one_message(command, trained_run, tmp_path, flags, message):
    source = write(tmp_path / "in", ["hace 2 horas"])
    status, output, error = command("translate", trained_run, "--input", source, *flags)
    assert (status, output) == (2, "")
    assert message in error and error.count("\n") == 1


def test_a_moved_run_answers_each_typed_line_in_any_locale(run_copy, translator, tmp_path):
    moved, (keyboard, terminal) = shutil.move(run_copy, tmp_path / "año@2"), pty.openpty()
    process = spawn("translate", moved, stdin=terminal, env={"LC_ALL": "C"})
    for line in "40 kilómetros por hora", "hace 12 horas":
        os.write(keyboard, line.encode() + b"\n")
        assert process.stdout.readline().decode() == translator.translate([line])[0] + "\n"
    os.write(keyboard, b"\x04")
    assert process.wait(60) == 0


def test_a_closed_pipe_is_a_quiet_exit(trained_run):
    process = spawn("translate", trained_run)
    process.stdout.close()
    process.stdin.write(b"hace 12 horas\n")
    process.stdin.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_imports_no_jax():
    code = "from transformer.cli.main import _parser; import sys; _parser(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "transformer.cli.training" in modules and "jax" not in modules
