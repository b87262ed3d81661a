from pathlib import Path

import click

from fastrec.cli import filters, inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("explain")
@click.argument("model_file")
@click.option("-u", "--user", required=True, help="The user.")
@click.option("-i", "--item", required=True, help="The item, or for a tag model the tag.")
@filters.titles_option
@output_option
def command(model_file: str, user: str, item: str, titles: bool | None, output: Path | None) -> None:
    """Show the parts of an item's score for a user, the largest first."""
    from fastrec.core.storage import load

    check_outputs(output)
    model = load(model_file)
    pair = inputs.typed_ids([user], model.user_ids_), inputs.typed_ids([item], model.catalog_.targets)
    emit(model.explain(*pair, titles=filters.wants_titles(model, titles, output)), output)
