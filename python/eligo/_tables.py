"""Results as tables: for a terminal, a notebook, a spreadsheet or a script."""

from __future__ import annotations

import functools
import html
import math
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.registration import EnvSpec

from eligo._statistics import Mean


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            [self.caption, *("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)]
        )

    def html(self) -> str:
        rows = [[_tag("th", cell) for cell in self.header]]
        rows += [[_tag("td", cell) for cell in row] for row in self.rows]
        head, *body = (f"<tr>{''.join(row)}</tr>" for row in rows)
        caption = _tag("caption", self.caption)
        return f"<table>{caption}<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


class Tabulated(ABC):
    """Prints as tables with notes below them."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What a reader should know before believing the figures."""

    @abstractmethod
    def _tables(self) -> list[Table]: ...

    def __repr__(self) -> str:
        notes = "\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join([*(table.text() for table in self._tables()), notes]).rstrip()

    def _repr_html_(self) -> str:
        parts = [table.html() for table in self._tables()] + [_tag("p", n) for n in self.notes]
        # These classes keep MathJax from reading a user's dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"


def label(value: object) -> str:
    """A setting or a name on one line."""
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, EnvSpec):
        return label(value.id)
    if isinstance(value, functools.partial):
        given = [*map(label, value.args), *(f"{k}={label(v)}" for k, v in value.keywords.items())]
        return f"{label(value.func)}({', '.join(given)})"
    text = value if isinstance(value, str) else getattr(value, "__name__", None) or repr(value)
    return text if text.isprintable() else repr(text)[1:-1]


def score(value: float, digits: int = 5) -> str:
    return "no score" if math.isnan(value) else f"{value:.{digits}g}"


def mean_and_interval(mean: Mean) -> list[str]:
    ends = "n/a" if math.isnan(mean.low) else f"{mean.low:.5g} to {mean.high:.5g}"
    return [score(mean.value), ends]


def for_json(value: object) -> Any:
    """A setting or a figure as strict JSON has it. NaN is None."""
    if isinstance(value, Mean):
        return {"mean": for_json(value.value), "interval": for_json([value.low, value.high])}
    if isinstance(value, list | tuple):
        return list(map(for_json, value))
    if isinstance(value, dict):
        return {label(key): for_json(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else label(value)
    return value if value is None or isinstance(value, int | float | str) else label(value)


def for_csv(value: object) -> object:
    """A number in full, or text that no spreadsheet takes for a formula."""
    if isinstance(value, int | float):
        return value
    text = label(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
