"""Users' names in plots and in notebook output, shown as they were typed."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any

# For any matplotlib text that holds a name: `$` would otherwise start a formula.
LITERAL_TEXT = {"parse_math": False, "usetex": False}
MAX_TICKS = 40


def label_ticks(axis: Any, names: Sequence[object], *, most: int = MAX_TICKS, **style: Any) -> None:
    """Name the positions 0, 1, … of a matplotlib axis, or evenly spaced ones if there are many."""
    positions = range(0, len(names), max(1, -(-len(names) // most)))
    axis.set_ticks(positions, [str(names[at]) for at in positions], **LITERAL_TEXT, **style)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """A legend whose entries are users' names."""
    for text in ax.legend(handles, names, **options).get_texts():
        text.set(**LITERAL_TEXT)


def abridged(name: object, width: int) -> str:
    """The name in at most `width` characters, cut in the middle: layers differ most at the ends."""
    text, head = str(name), width // 3
    return text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> list[str]:
    """The lines of a table whose first `names` columns are flush left, and the others right."""
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    aligns = [str.ljust if at < names else str.rjust for at in range(len(header))]
    cells = (zip(aligns, row, widths, strict=True) for row in table)
    return ["  ".join(align(text, width) for align, text, width in row).rstrip() for row in cells]


def distinct_names(names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Results are keyed by name, so a name that repeats gets its column's position."""
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else (name, at) for at, name in enumerate(names))


def skipped_notes(skipped: Mapping[Hashable, str], most: int = 5) -> list[str]:
    """A line for each of the first few columns that were skipped."""
    notes = [f"skipped: {name} {why}" for name, why in islice(skipped.items(), most)]
    return notes + [f"and {len(skipped) - most} more in .skipped"] * (len(skipped) > most)


def html_cell(content: object, *, header: bool = False, style: str = "") -> str:
    tag = "th" if header else "td"
    return f'<{tag} style="white-space: pre; {escape(style)}">{escape(str(content))}</{tag}>'


def html_table(
    header: Iterable[object], rows: Iterable[tuple[object, Iterable[str]]], caption: str = ""
) -> str:
    """A table whose rows each have a name and cells from `html_cell`."""
    head = "".join(html_cell(name, header=True) for name in ["", *header])
    body = "".join(
        f"<tr>{html_cell(name, header=True)}{''.join(cells)}</tr>" for name, cells in rows
    )
    # The classes keep MathJax 2 and 3 from reading `$` as the start of a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        + (f"<caption>{escape(caption)}</caption>" if caption else "")
        + f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )
