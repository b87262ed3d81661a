"""Figures, which need the extra ``plot``."""

import contextlib
import importlib.util
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fastrec._files import PathLike, replacing, require_writable

Target = PathLike | io.BytesIO  # a buffer gets SVG
_STYLE = {
    "svg.fonttype": "none",  # the viewer has fonts for every script
    "svg.hashsalt": "fastrec",
    "text.parse_math": False,  # a name with dollar signs is a name
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "font.size": 9,
}


def check_destination(path: PathLike) -> None:
    """Raise now, before long work, if a figure could not be written."""
    require_writable(path)
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"Cannot tell the format of {path}; end its name in .png, .svg or .pdf")
    require_extra("matplotlib")


def require_extra(*modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise ImportError(f"This needs the extra 'plot'; install it with: pip install {' '.join(missing)}")


@contextlib.contextmanager
def panels(
    path: Target, n_panels: int = 1, size: tuple[float, float] = (4.6, 3.4), n_columns: int = 0
) -> Iterator[list[Any]]:
    """Yield axes, by default up to three a row, and write the figure when the block ends."""
    if not isinstance(path, io.BytesIO):
        check_destination(path)
    import matplotlib
    from matplotlib.figure import Figure

    n_columns = n_columns or (2 if n_panels == 4 else min(3, n_panels))
    n_rows = -(-n_panels // n_columns)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((size[0] * n_columns, size[1] * n_rows), layout="constrained")
        yield [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(n_panels)]
        if isinstance(path, io.BytesIO):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                figure.savefig(path, format="svg", metadata={"Date": None})
            return
        with replacing(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=100)


def log_axes(axes: Any, which: str = "xy") -> None:
    """Logarithmic axes with plain labels, since the usual ones are formulas."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3) if name == "x" else (1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())


def in_words(name: Any, names: Iterable[Any]) -> str:
    """A model's label, among others, for an axis or a legend."""
    text = "".join(each if each.isprintable() else " " for each in str(name)).replace("published:", "published ")
    if f"published:{name}".lower() in (str(other).lower().replace("-", "") for other in names):
        text = f"default {text}"
    return textwrap.fill(text, 44, max_lines=2, placeholder="…")


def intervals(
    figures: Mapping[str, Mapping[Any, tuple[float, float, float]]], path: Target, level: float | None = None
) -> None:
    """A panel for each title, with a point and its interval for each label. Ratios have a ``level``, and a log axis."""
    height = 1.1 + 0.3 * max(map(len, figures.values()))
    with panels(path, len(figures), (4.6 if len(figures) > 1 else 8, height)) as all_axes:
        for axes, (title, rows) in zip(all_axes, figures.items(), strict=True):
            table = pd.DataFrame(
                list(rows.values()), [in_words(name, rows) for name in rows], ["mean", "low", "high"]
            ).dropna(subset="mean")
            ends = (table[["low", "high"]].sub(table["mean"], axis=0).abs().fillna(0)).T
            axes.errorbar(table["mean"], range(len(table)), xerr=ends, fmt="o", capsize=2)
            axes.set(title=title, yticks=range(len(table)), yticklabels=table.index, ylim=(len(table) - 0.4, -0.6))
            axes.locator_params("x", nbins=5)
            if level is not None:
                axes.axvline(level, color="grey")
                log_axes(axes, "x")


def scaling(results: pd.DataFrame, path: Target) -> None:
    """Log-log curves of a sweep's times and memory against the number of ratings, with a row for each family."""
    titles = {
        "fit_seconds": "fit (s)",
        "predict_seconds": "predict 1% (s)",
        "recommend_seconds": "top 10 for everyone (s)",
        "peak_gb": "peak memory (GB)",
    }
    titles = {name: title for name, title in titles.items() if results[name].notna().any()}
    families = results.groupby("family", sort=False)
    with panels(path, len(titles) * len(families), (3.5, 2.7), len(titles)) as all_axes:
        for row, (family, members) in enumerate(families):
            own_axes = all_axes[row * len(titles) :][: len(titles)]
            for number, ((model, count), points) in enumerate(members.groupby(["model", "threads"], sort=False)):
                label = in_words(model, results["model"]) + f", {count} threads" * (results["threads"].nunique() > 1)
                style = {"marker": "os^Dv<>"[number % 7], "markersize": 3, "label": label}
                for axes, name in zip(own_axes, titles, strict=True):
                    shown = points[points["status"] == "ok"] if name == "peak_gb" else points
                    axes.plot(shown["ratings"] / 1e6, shown[name], **style)
            for axes, (name, title) in zip(own_axes, titles.items(), strict=True):
                axes.set(title=f"{family}: {title}", xlabel="million ratings")
                log_axes(axes) if members[name].gt(0).any() else axes.set_visible(False)
            own_axes[-1].set_visible(True)
            lines = own_axes[-1].get_lines()
            own_axes[-1].legend(
                lines, [line.get_label() for line in lines], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
            )
