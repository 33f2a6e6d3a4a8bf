"""A table for the terminal, a spreadsheet, Markdown or LaTeX. Text stays text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

# Each row maps a column's heading to its cell. A column that is empty throughout is left out.
Table = Sequence[Mapping[str, Any]]

_FIGURE = re.compile(r"[-+<]?\d[\d.,%]*(e[-+]\d+)?( (±|to|of) [\d.,%]+)?")
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, LaTeX would read these two as options of the \\ before.
    "*": "{*}",
    "±": r"$\pm$",
}


def as_text(table: Table, notes: Sequence[str] = ()) -> str:
    lines, right = _cells(table)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, right: bool) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if right else cell + gap

    body = ["  ".join(map(padded, line, widths, right)).rstrip() for line in lines]
    return "\n".join([*body, "", *map(_one_line, notes)]).rstrip()


def as_markdown(table: Table, notes: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, as in d_model, is no markup.
        return re.sub(r"[\\`*\[\]<>|$~&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    lines, right = _cells(table)
    lines = [[escaped(cell) for cell in line] for line in lines]
    lines.insert(1, ["--:" if figures else "---" for figures in right])
    body = [f"| {' | '.join(line)} |" for line in lines]
    return "\n".join([*body, "", *(f"- {escaped(_one_line(note))}" for note in notes)]).rstrip()


def as_latex(table: Table, notes: Sequence[str] = ()) -> str:
    """Returns a `tabular` for booktabs. The notes follow as comments, for its caption."""

    def escaped(cell: str) -> str:
        text = cell.translate(str.maketrans(_LATEX))
        return re.sub("^-", "$-$", text) if _FIGURE.fullmatch(cell) else text

    lines, right = _cells(table)
    header, *rows = (" & ".join(map(escaped, line)) + r" \\" for line in lines)
    columns = "".join("r" if figures else "l" for figures in right)
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    comments = [f"% {_one_line(note)}" for note in notes]
    return "\n".join([*body, r"\bottomrule", r"\end{tabular}", *comments])


def as_csv(table: Table) -> str:
    """Returns CSV with numbers in full. Text that a spreadsheet would run gets a leading quote."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]", cell) else cell

    headings = _headings(table)
    lines: list[Any] = [headings, *([row.get(name) for name in headings] for row in table)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue().removesuffix("\n")


def _headings(table: Table) -> list[str]:
    names = dict.fromkeys(name for row in table for name in row)
    return [name for name in names if any(row.get(name) is not None for row in table)]


def _cells(table: Table) -> tuple[list[list[str]], list[bool]]:
    """Returns the header and the rows as text, and which columns hold only figures."""
    headings = _headings(table)
    rows = [[_one_line(row.get(name)) for name in headings] for row in table]
    right = [all(map(_FIGURE.fullmatch, filter(None, cells))) for cells in zip(*rows, strict=True)]
    return [[_one_line(name) for name in headings], *rows], right


def _one_line(cell: Any) -> str:
    return "" if cell is None else re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", str(cell))
