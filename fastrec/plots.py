"""Figures, which need the extra ``plot``."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fastrec._files import PathLike, replacing, require_writable

_STYLE = {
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
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise ImportError("Plots need matplotlib; install it with: pip install matplotlib") from None


@contextlib.contextmanager
def panels(
    path: PathLike, n_panels: int = 1, size: tuple[float, float] = (4.6, 3.4), n_columns: int = 0
) -> Iterator[list[Any]]:
    """Yield axes, by default up to three a row, and write the figure when the block ends."""
    check_destination(path)
    import matplotlib
    from matplotlib.figure import Figure

    n_columns = n_columns or (2 if n_panels == 4 else min(3, n_panels))
    n_rows = -(-n_panels // n_columns)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((size[0] * n_columns, size[1] * n_rows), layout="constrained")
        yield [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(n_panels)]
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


def comparison(results: pd.DataFrame, path: PathLike) -> None:
    """A panel for each main figure of ``compare``: the mean over folds, with the standard deviation."""
    shown = [name for name in results if str(name).partition("@")[0] in ("rmse", "precision", "ndcg", "fit_seconds")]
    groups = results.groupby("model", sort=False)
    with panels(path, len(shown), (4.6, 1.2 + 0.3 * len(groups))) as all_axes:
        for axes, name in zip(all_axes, shown, strict=True):
            means = groups[name].mean().dropna()[::-1]
            axes.errorbar(means, means.index.astype(str), xerr=groups[name].std()[means.index].fillna(0), fmt="o")
            axes.set_title(f"{name} ({'higher' if name.startswith(('precision', 'ndcg')) else 'lower'} is better)")
            axes.margins(y=0.15)


def scaling(results: pd.DataFrame, path: PathLike) -> None:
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
                label = f"{model}, {count} threads" if results["threads"].nunique() > 1 else str(model)
                style = {"marker": "os^Dv<>"[number % 7], "markersize": 3, "label": label}
                for axes, name in zip(own_axes, titles, strict=True):
                    shown = points[points["status"] == "ok"] if name == "peak_gb" else points
                    axes.plot(shown["ratings"] / 1e6, shown[name], **style)
            for axes, (name, title) in zip(own_axes, titles.items(), strict=True):
                axes.set(title=f"{family}: {title}", xlabel="million ratings")
                log_axes(axes) if members[name].gt(0).any() else axes.set_visible(False)
            own_axes[-1].set_visible(True)
            own_axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
