from pathlib import Path
from typing import Any

import click

from fastrec._files import require_writable
from fastrec.cli import inputs, protocol
from fastrec.cli.output import check_outputs, emit, output_option, refuse_overwriting_input


@click.command("tune")
@inputs.data_argument
@click.option("-m", "--model", "spec", default="lfm", help="The model.")
@click.option("-g", "--grid", multiple=True, required=True, help="Values to try, as n_factors=16,64; repeat for more.")
@click.option("--metric", help="What to optimise.  [default: rmse where the model rates, else ndcg]")
@click.option("--folds", type=click.IntRange(1), help="Random validation folds; 1 holds out a fifth.  [default: 3]")
@click.option("--save", type=click.Path(path_type=Path), help="Save the best model, refitted on all of DATA.")
@protocol.split_options
@click.option("-n", type=click.IntRange(1), default=10, help="The length of the lists.")
@output_option
@inputs.cluster_options
@inputs.rating_file_options
def command(
    data: str,
    spec: str,
    grid: tuple[str, ...],
    metric: str | None,
    folds: int | None,
    split: str | None,
    test: str | None,
    save: Path | None,
    seed: int,
    output: Path | None,
    scheduler: str | None,
    jobs: int | None,
    **options: Any,
) -> None:
    """Search a model's parameters on validation folds of DATA, and list them, best first.

    A --test file is validation data here: keep the final test out of it.
    """
    from fastrec.evaluation.tune import tune

    check_outputs(output)
    scoring = protocol.take_scoring(options)
    if save:
        refuse_overwriting_input(click.get_current_context(), require_writable(save))
    if malformed := [entry for entry in grid if "=" not in entry]:
        raise click.UsageError(f"Expected parameter=value,value in --grid, not {malformed[0]!r}")
    values = {name: list(map(inputs.literal, text.split(","))) for name, text in (g.split("=", 1) for g in grid)}
    model = inputs.make_model(spec)
    table = inputs.data_for([model], data, options)
    splits = protocol.splits_for(table, split, test, folds, 3, options)
    with inputs.cluster(scheduler, jobs) as n_jobs:
        tuning = tune(model, values, table, metric, splits=splits, random_state=seed, n_jobs=n_jobs, **scoring)
    protocol.announce(data, table, tuning.results.attrs["split"], to_error=True)
    emit(tuning.results, output)
    if save:
        tuning.best_model.save(save)
