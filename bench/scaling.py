"""Time and peak memory of every model, from ML-100k to the ML-32M shape. Run ``python -m bench.scaling``."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import fastrec as fr
from bench import report, workloads
from fastrec import plots
from fastrec.cli.inputs import load_data, make_model
from fastrec.evaluation.pages import markdown
from fastrec.evaluation.scale import exponents, sweep
from fastrec_kernels.runtime.threads import available

SETS = ("ml-100k", "ml-1m", "ml-10m", "ml-32m")
SPECS = (*(name.lower() for name in fr.MODELS), "published:K-LFM")
# The papers measure these by their predictions, and some rank by predicting every pair.
PREDICTORS = ("published:CluC-CF", "published:Per-CF", "published:BCF")
THREADED = ("lfm", "als", "itemknn", "userknn", "bcf")


def _cell(point: Any) -> str:
    if point.status != "ok":
        return point.status
    seconds = point.fit_seconds, point.predict_seconds, point.recommend_seconds
    text = " / ".join([*("-" if pd.isna(each) else f"{each:.3g}" for each in seconds), f"{point.peak_gb:.2f}"])
    return text + (" (genre profiles)" if "profiles" in point.note else "")


def _table(results: pd.DataFrame, by: str) -> pd.DataFrame:
    cells = results.assign(cell=list(map(_cell, results.itertuples()))).pivot_table(
        "cell", "model", by, "first", sort=False
    )
    return cells.rename_axis(columns=None)


def _with_exponents(results: pd.DataFrame) -> str:
    large = results[results["data"] != results["data"].iloc[0]] if results["data"].nunique() > 2 else results
    by_ratings, by_pairs = (
        exponents(large, size).set_index("model").drop(columns="threads") for size in ("ratings", "co_rating_pairs")
    )
    table = _table(results, "data")
    for name, slopes in (("exponents in ratings", by_ratings), ("in co-rating pairs", by_pairs.drop(columns="memory"))):
        table[name] = slopes.map(lambda slope: "-" if pd.isna(slope) else f"{slope:.2f}").agg(" / ".join, axis=1)
    return markdown(table.reset_index())


@click.command()
@click.option("--data", "names", multiple=True, help="A data set, in rising size; repeat for more.")
@click.option("--model", "specs", multiple=True, default=(*SPECS, *PREDICTORS), help="A model; repeat for more.")
@click.option("--max-seconds", default=600.0, help="The time cap of one point.")
@click.option("--max-gb", default=8.0, help="The memory cap of one point.")
@click.option("--out", type=click.Path(path_type=Path), default="results", help="The folder to write to.")
@click.option("--resume", type=click.Path(path_type=Path), default="results/sweep.json", help="Finished points.")
@click.option("--tiny", is_flag=True, help="Run on tiny synthetic data, to see that everything works.")
def main(names: tuple[str, ...], specs: tuple[str, ...], out: Path, tiny: bool, **caps: Any) -> None:
    """Write scaling.md and its plots. An interrupted sweep goes on where it stopped."""
    if tiny:
        names, specs = (workloads.TINY, "synthetic:240x80x6000"), ("lfm", "atrecom")
    for folder in (out, caps["resume"].parent):
        folder.mkdir(parents=True, exist_ok=True)
    names, models = names or tuple(map(workloads.real_or_synthetic, SETS)), {spec: make_model(spec) for spec in specs}
    parts = [f"{report.hardware()}. Caps: {caps['max_seconds']:g} s and {caps['max_gb']:g} GB a point."]
    for kind, base in (("ratings", fr.Model), ("tags", fr.TagModel)):
        if chosen := {spec: model for spec, model in models.items() if isinstance(model, base)}:
            # No MovieLens set below ML-10M has tags, so tag models run on synthetic ones throughout.
            labels = names if kind == "ratings" else [f"synthetic:{name.removeprefix('synthetic:')}" for name in names]
            sources = {label: partial(load_data, label, {}, kind == "tags") for label in labels}
            groups = [{s: m for s, m in chosen.items() if (s not in PREDICTORS) == lists} for lists in (True, False)]
            sweeps = [sweep(group, sources, lists=not number, **caps) for number, group in enumerate(groups) if group]
            results = pd.concat(sweeps, ignore_index=True)
            results.loc[results["model"].isin(PREDICTORS), "family"] = "published neighbor"
            plots.scaling(results, out / f"scaling-{kind}.png")
            sizes = ", ".join(f"{size:,}" for size in results["ratings"].unique())
            parts += [
                f"## Models of {kind}",
                f"The sets hold {sizes} rows.",
                _with_exponents(results),
                f"![Scaling](scaling-{kind}.png)",
            ]
    if chosen := {spec: model for spec, model in models.items() if spec in THREADED}:
        counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= available()]
        results = sweep(chosen, {names[:2][-1]: partial(load_data, names[:2][-1], {})}, n_threads=counts, **caps)
        parts += [f"## Threads, on {names[:2][-1]}", markdown(_table(results, "threads").reset_index())]
    report.write_section(out / "scaling.md", "scaling", "\n\n".join(parts))
    click.echo("\n\n".join(parts))


if __name__ == "__main__":
    main()
