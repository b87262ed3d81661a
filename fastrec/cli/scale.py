from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option, plot_option


@click.command("scale")
@inputs.data_argument
@click.option("-m", "--model", "specs", multiple=True, default=("lfm", "als", "itemknn"), help="A model; repeatable.")
@click.option("--fraction", "fractions", multiple=True, type=float, default=(0.125, 0.25, 0.5, 1), help="Of the users.")
@click.option("--threads", multiple=True, type=int, help="A thread count; repeat for more.  [default: all cores]")
@click.option("--max-seconds", type=float, default=600, help="The time cap of one point.")
@click.option("--max-gb", type=float, help="The memory cap of one point.  [default: what is free]")
@click.option("--resume", type=click.Path(path_type=Path), help="Keep finished points in this file, and skip them.")
@output_option
@plot_option
@inputs.rating_file_options
def command(
    data: str,
    specs: tuple[str, ...],
    fractions: tuple[float, ...],
    threads: tuple[int, ...],
    max_seconds: float,
    max_gb: float | None,
    resume: Path | None,
    output: Path | None,
    plot: Path | None,
    **file_options: Any,
) -> None:
    """Measure how models' time and memory grow over fractions of DATA."""
    from fastrec import plots
    from fastrec.evaluation.scale import exponents, scale

    check_outputs(output, plot)
    models = {spec: inputs.make_model(spec) for spec in specs}
    table = inputs.data_for(list(models.values()), data, file_options)
    caps: dict[str, Any] = {"max_seconds": max_seconds, "max_gb": max_gb, "resume": resume}
    results = scale(models, table, fractions=fractions, n_threads=threads or (None,), **caps)
    emit(results, output)
    click.echo("\nFitted exponents:")
    emit(exponents(results), None)
    if plot:
        plots.scaling(results, plot)
