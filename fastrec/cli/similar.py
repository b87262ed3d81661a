from pathlib import Path
from typing import Any

import click

from fastrec.cli import filters, inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("similar")
@click.argument("model_file")
@click.option("-i", "--item", "items", multiple=True, help="An item; repeat for more.  [default: every item]")
@click.option("-u", "--user", "users", multiple=True, help="List users who are like this one instead; repeatable.")
@filters.list_options
@output_option
def command(
    model_file: str, items: tuple[str, ...], users: tuple[str, ...], output: Path | None, **options: Any
) -> None:
    """List the items that are most like some items, or the users most like some users."""
    from fastrec.core.model import Model
    from fastrec.core.storage import load

    check_outputs(output)
    model = load(model_file)
    if users:
        if items or any(value for name, value in options.items() if name != "n"):
            raise click.UsageError("--user goes with no option but -n and --output")
        emit(model.similar_users(inputs.typed_ids(users, model.user_ids_), options["n"]), output)
        return
    if not isinstance(model, Model):
        raise click.UsageError(f"{model!r} recommends tags, and knows no similar items; pass --user")
    keywords = filters.keywords(model, options, output)
    asked = inputs.typed_ids(items, model.item_ids_) or model.items_
    emit(model.similar_items(asked, among=keywords.pop("items"), **keywords), output)
