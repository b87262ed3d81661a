from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option, plot_option

_PRINTED_FEATURES = 3


@click.command("communities")
@inputs.data_argument
@click.option("--threshold", type=click.FloatRange(0, 1), help="The similarity to cut at.  [default: the densest cut]")
@click.option("--min-size", type=click.IntRange(1), default=2, help="The fewest users, and items, of a listed one.")
@click.option("-n", type=click.IntRange(1), default=20, help="How many to print; --output gets them all.")
@output_option
@plot_option
@inputs.rating_file_options
def command(
    data: str, threshold: float | None, min_size: int, n: int, output: Path | None, plot: Path | None, **options: Any
) -> None:
    """List the link communities of DATA, the largest first."""
    from fastrec.mining.communities import link_communities

    check_outputs(output, plot)
    found = link_communities(inputs.load_data(data, options))
    found = found if threshold is None else found.cut(threshold)
    table = found.to_frame(min_size)
    if not output:
        click.echo(f"{found}; {len(table):,} have at least {min_size} users and items")
        table = table.head(n).assign(features=lambda top: [names[:_PRINTED_FEATURES] for names in top["features"]])
    emit(table, output)
    if plot:
        found.plot(plot)
