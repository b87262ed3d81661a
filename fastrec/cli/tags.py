from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("tags")
@inputs.data_argument
@click.option("-m", "--model", "spec", default="atrecom", help="A tag model.")
@click.option("-u", "--user", "users", multiple=True, help="A user; repeat for more.  [default: everyone]")
@click.option("-t", "--tag", "tags", multiple=True, help="A tag that the post has already; repeat for more.")
@click.option("-i", "--item", "post_item", help="The item of the post.")
@click.option("-n", type=click.IntRange(1), default=10, help="The length of the lists.")
@output_option
@inputs.file_options("user", "item", "tag", "time")
def command(
    data: str,
    spec: str,
    users: tuple[str, ...],
    tags: tuple[str, ...],
    post_item: str | None,
    n: int,
    output: Path | None,
    **options: Any,
) -> None:
    """Fit a tag model on DATA, and list new tags for users.

    With --tag or --item, it suggests tags for one post instead.
    """
    from fastrec.core.tag_model import TagModel

    check_outputs(output)
    model = inputs.make_model(spec)
    if not isinstance(model, TagModel):
        raise click.UsageError(f"{spec} is not a tag model; try atrecom")
    if (tags or post_item) and len(users) > 1:
        raise click.UsageError("A post has one user")
    model.fit(inputs.load_data(data, options, tags=True))
    asked = inputs.typed_ids(users, model.user_ids_) or None
    if tags or post_item:
        item = inputs.typed_ids([post_item], model.item_ids_) if post_item else None
        emit(model.suggest(inputs.typed_ids(tags, model.tag_ids_), n, user=asked, item=item), output)
    else:
        emit(model.recommend(asked, n), output)
