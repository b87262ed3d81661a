from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("recommend")
@click.argument("model_file")
@click.option("-u", "--user", "users", multiple=True, help="A user; repeat for more.  [default: everyone]")
@click.option("--history", multiple=True, help="Recommend for a new user who liked this item; repeat for more.")
@click.option("-n", type=click.IntRange(1), default=10, help="The length of the lists.")
@click.option("--exclude", multiple=True, help="An item to leave out; repeat for more.")
@click.option("--include-seen", is_flag=True, help="Also list what a user already has.")
@click.option("--unknown", type=click.Choice(["popular", "raise"]), default="popular", help="For an unknown user.")
@output_option
@inputs.cluster_options
def command(
    model_file: str,
    users: tuple[str, ...],
    history: tuple[str, ...],
    n: int,
    exclude: tuple[str, ...],
    include_seen: bool,
    unknown: str,
    output: Path | None,
    scheduler: str | None,
    jobs: int | None,
) -> None:
    """List the best items, or tags, from a saved model."""
    from fastrec.core.model import Model
    from fastrec.core.storage import load

    check_outputs(output)
    model = load(model_file)
    filters: dict[str, Any] = {
        "exclude": inputs.typed_ids(exclude, model.catalog_.targets),
        "exclude_seen": not include_seen,
    }
    if history:
        if users or not isinstance(model, Model):
            raise click.UsageError("--history is for a new user of an item model, and does not go with --user")
        emit(model.recommend_for(inputs.typed_ids(history, model.item_ids_), n=n, **filters), output)
        return
    asked = inputs.typed_ids(users, model.user_ids_)
    if unknown == "popular" and (n_unknown := int((model.user_ids_.positions(asked) < 0).sum())):
        click.echo(f"fastrec: {n_unknown} of these users are unknown, and get the most popular", err=True)
    with inputs.cluster(scheduler, jobs) as n_jobs:
        emit(model.recommend(asked or None, n, unknown=unknown, n_jobs=n_jobs, **filters), output)
