from pathlib import Path
from typing import Any

import click

from fastrec.cli import filters, inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("recommend")
@click.argument("model_file")
@click.option("-u", "--user", "users", multiple=True, help="A user; repeat for more.  [default: everyone]")
@click.option("--users", "users_file", help="A file of users.")
@click.option("--history", multiple=True, help="Recommend for a new user who liked this item; repeat for more.")
@filters.list_options
@click.option("--include-seen", is_flag=True, help="Also list what a user already has.")
@click.option("--unknown", type=click.Choice(["popular", "raise"]), default="popular", help="For an unknown user.")
@output_option
@inputs.cluster_options
def command(
    model_file: str,
    users: tuple[str, ...],
    users_file: str | None,
    history: tuple[str, ...],
    unknown: str,
    output: Path | None,
    **options: Any,
) -> None:
    """List the best items, or tags, from a saved model."""
    from fastrec.core.model import Model
    from fastrec.core.storage import load

    check_outputs(output)
    model = load(model_file)
    keywords: dict[str, Any] = filters.keywords(model, options, output) | {"exclude_seen": not options["include_seen"]}
    if history:
        if users or users_file or not isinstance(model, Model):
            raise click.UsageError("--history is for a new user of an item model, and does not go with --user")
        emit(model.recommend_for(inputs.typed_ids(history, model.item_ids_), **keywords), output)
        return
    asked = inputs.typed_ids(users, model.user_ids_)
    if users_file:
        asked += dict.fromkeys(filters.read_ids(model, users_file, model.user_ids_, options["encoding"]).tolist())
    named = asked or (keywords["items"]["user"].unique() if hasattr(keywords["items"], "columns") else [])
    if unknown == "popular" and (n_unknown := int((model.user_ids_.positions(named) < 0).sum())):
        click.echo(f"fastrec: {n_unknown} of these users are unknown, and get the most popular", err=True)
    with inputs.cluster(options["scheduler"], options["jobs"]) as n_jobs:
        emit(
            model.recommend(asked if users or users_file else None, unknown=unknown, n_jobs=n_jobs, **keywords), output
        )
