from pathlib import Path
from typing import Any

import click

from fastrec._files import require_writable
from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option, refuse_overwriting_input


@click.command("tune")
@inputs.data_argument
@click.option("-m", "--model", "spec", default="lfm", help="The model.")
@click.option("-g", "--grid", multiple=True, required=True, help="Values to try, as n_factors=16,64; repeat for more.")
@click.option("--metric", help="What to optimise.  [default: rmse where the model rates, else ndcg]")
@click.option("--folds", type=click.IntRange(1), default=3, help="Validation folds; 1 holds out a fifth.")
@click.option("--save", type=click.Path(path_type=Path), help="Save the best model, refitted on all of DATA.")
@inputs.seed_option
@output_option
@inputs.cluster_options
@inputs.rating_file_options
def command(
    data: str,
    spec: str,
    grid: tuple[str, ...],
    metric: str | None,
    folds: int,
    save: Path | None,
    seed: int,
    output: Path | None,
    scheduler: str | None,
    jobs: int | None,
    **file_options: Any,
) -> None:
    """Search a model's parameters on validation folds of DATA, and list them, best first."""
    from fastrec.evaluation.tune import tune

    check_outputs(output)
    if save:
        refuse_overwriting_input(click.get_current_context(), require_writable(save))
    if malformed := [entry for entry in grid if "=" not in entry]:
        raise click.UsageError(f"Expected parameter=value,value in --grid, not {malformed[0]!r}")
    values = {name: list(map(inputs.literal, text.split(","))) for name, text in (g.split("=", 1) for g in grid)}
    model = inputs.make_model(spec)
    table = inputs.data_for([model], data, file_options)
    with inputs.cluster(scheduler, jobs) as n_jobs:
        tuning = tune(model, values, table, metric, splits=folds, random_state=seed, n_jobs=n_jobs)
    emit(tuning.results, output)
    if save:
        tuning.best_model.save(save)
