from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option, plot_option

_FOR_RATINGS = ("popular", "bias", "lfm", "klfm", "userknn", "cluccf", "bcf", "als")
_FOR_CLICKS = ("popular", "itemknn", "lfm", "als")


@click.command("compare")
@inputs.data_argument
@click.option("-m", "--model", "specs", multiple=True, help="A model; repeat for more.  [default: the main ones]")
@click.option("--folds", type=click.IntRange(1), default=1, help="Cross-validation folds; 1 holds out a fifth.")
@click.option("-n", type=click.IntRange(1), default=10, help="The length of the lists.")
@click.option("--relevant", type=float, help="The lowest test rating that counts as a hit.  [default: any]")
@click.option("--metric", "metrics", multiple=True, help="Compute only this metric; repeat for more.")
@inputs.seed_option
@output_option
@plot_option
@inputs.cluster_options
@inputs.rating_file_options
def command(
    data: str,
    specs: tuple[str, ...],
    folds: int,
    n: int,
    relevant: float | None,
    metrics: tuple[str, ...],
    seed: int,
    output: Path | None,
    plot: Path | None,
    scheduler: str | None,
    jobs: int | None,
    **file_options: Any,
) -> None:
    """Compare the accuracy and speed of models on DATA.

    It prints means over the folds; --output gets a row for each fold.
    """
    from fastrec.evaluation.compare import compare

    check_outputs(output, plot)
    models = {spec: inputs.make_model(spec) for spec in specs}
    table = inputs.data_for(list(models.values()), data, file_options)
    models = models or {spec: inputs.make_model(spec) for spec in (_FOR_CLICKS if table.is_implicit else _FOR_RATINGS)}
    with inputs.cluster(scheduler, jobs) as n_jobs:
        results = compare(
            models, table, folds, n=n, relevant=relevant, metrics=metrics or None, random_state=seed, n_jobs=n_jobs
        )
    if not output:
        click.echo(f"{Path(data).name}: {table}, {f'{folds} folds' if folds > 1 else 'a fifth held out'}")
    means = results.drop(columns="fold").groupby("model", sort=False, as_index=False).mean()
    emit(results if output else means, output)
    if plot:
        from fastrec import plots

        plots.comparison(results, plot)
