from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs, protocol
from fastrec.cli.output import check_outputs, emit, output_option, plot_option

_FOR_RATINGS = ("blend", "popular", "bias", "lfm", "klfm", "userknn", "cluccf", "bcf", "als")
_FOR_CLICKS = ("blend", "popular", "itemknn", "lfm", "als")


@click.command("compare")
@inputs.data_argument
@click.option("-m", "--model", "specs", multiple=True, help="A model; repeat for more.  [default: the main ones]")
@click.option("--folds", type=click.IntRange(1), help="Random folds; 1 holds out a fifth.  [default: 1]")
@protocol.split_options
@protocol.metric_options
@output_option
@plot_option
@inputs.cluster_options
@inputs.rating_file_options
def command(
    data: str,
    specs: tuple[str, ...],
    folds: int | None,
    split: str | None,
    test: str | None,
    seed: int,
    output: Path | None,
    plot: Path | None,
    scheduler: str | None,
    jobs: int | None,
    **options: Any,
) -> None:
    """Compare the accuracy and speed of models on DATA.

    It prints means over the folds; --output gets a row for each fold.
    """
    from fastrec.evaluation.compare import compare

    check_outputs(output, plot)
    scoring = protocol.take_scoring(options)
    models = {spec: inputs.make_model(spec) for spec in specs}
    table = inputs.data_for(list(models.values()), data, options)
    models = models or {spec: inputs.make_model(spec) for spec in (_FOR_CLICKS if table.is_implicit else _FOR_RATINGS)}
    splits = protocol.splits_for(table, split, test, folds, 1, options)
    with inputs.cluster(scheduler, jobs) as n_jobs:
        results = compare(models, table, splits, random_state=seed, n_jobs=n_jobs, **scoring)
    protocol.announce(data, table, results.attrs["split"], to_error=bool(output))
    means = results.drop(columns="fold").groupby("model", sort=False, as_index=False).mean()
    emit(results if output else means, output)
    if plot:
        from fastrec.evaluation.reports import plot_comparison

        plot_comparison(results, plot)
