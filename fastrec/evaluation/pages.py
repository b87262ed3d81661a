"""A page of headings, text, tables and plots, as HTML or Markdown. Whatever it is given stays text."""

import base64
import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from fastrec import plots
from fastrec._files import PAGE_ENDINGS, PathLike, replacing, require_writable
from fastrec._messages import printable

_MAX_ROWS = 100_000
# What Markdown would take for markup or a link. An underscore within a word is neither.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def text_of(value: Any) -> str:
    if isinstance(value, tuple | list):
        value = ", ".join(map(text_of, value))
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return printable(str(value))


def _escaped(value: Any) -> str:
    return _MARKUP.sub(r"\\\g<0>", text_of(value))


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(object).itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows)


def check_destination(path: PathLike) -> None:
    """Raise now, before long work, if a page could not be written."""
    require_writable(path)
    if Path(path).suffix.lower() not in PAGE_ENDINGS:
        raise ValueError(f"Cannot tell the format of {path}; end its name in .html or .md")
    plots.require_extra("matplotlib", "jinja2")


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self.parts: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self.parts.append(("heading", text))

    def text(self, text: str) -> None:
        self.parts.append(("text", text))

    def table(self, table: pd.DataFrame) -> None:
        if len(table) > _MAX_ROWS:
            raise ValueError(f"A page holds up to {_MAX_ROWS:,} rows, not {len(table):,}; write .csv or .parquet")
        self.parts.append(("table", table))

    @contextlib.contextmanager
    def plot(self, description: str) -> Iterator[io.BytesIO]:
        """Yield where the functions of ``plots`` should draw."""
        yield (drawing := io.BytesIO())
        self.parts.append(("plot", (description, drawing.getvalue())))

    def write(self, path: PathLike) -> None:
        """HTML is one file. Markdown cannot hold pictures, so its plots go into the folder ``NAME_files``."""
        check_destination(path)
        path = Path(path).expanduser()
        content = self._as_html() if path.suffix.lower() == ".html" else self._as_markdown(path)
        with replacing(path) as file:
            file.write(content.encode(errors="backslashreplace"))

    def _as_html(self) -> str:
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
        )
        environment.filters.update(text=text_of, base64=lambda data: base64.b64encode(data).decode())
        return environment.get_template("page.html").render(title=self.title, parts=self.parts)

    def _as_markdown(self, path: Path) -> str:
        blocks, folder, n_plots = [f"# {_escaped(self.title)}"], path.with_name(f"{path.stem}_files"), 0
        for kind, content in self.parts:
            if kind == "plot":
                folder.mkdir(exist_ok=True)
                with replacing(folder / (name := f"plot-{(n_plots := n_plots + 1)}.svg")) as file:
                    file.write(content[1])
                blocks.append(f"![{_escaped(content[0])}]({quote(folder.name)}/{name})")
            else:
                blocks.append(markdown(content) if kind == "table" else "## " * (kind == "heading") + _escaped(content))
        return "\n\n".join(blocks) + "\n"
