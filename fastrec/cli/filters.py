"""The options of the commands that list items from a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs


def _caps(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, int]:
    caps = [text.rpartition("=") for text in texts]
    if not all(name and count.isdecimal() for name, _, count in caps):
        raise click.BadParameter("expected ATTRIBUTE=COUNT, such as category=2")
    return {name: int(count) for name, _, count in caps}


titles_option = click.option("--titles/--no-titles", default=None, help="Add the items' titles.  [default: if printed]")


def list_options(command: Any) -> Any:
    return inputs.with_options(
        command,
        click.option("-n", type=click.IntRange(1), default=10, help="The length of the lists."),
        click.option("--items", "items_file", help="A file of the items to choose from, or of user-item pairs."),
        click.option("--exclude", multiple=True, help="An item to leave out; repeat for more."),
        click.option("--exclude-file", help="A file of the items, or user-item pairs, to leave out."),
        click.option("--max-per", multiple=True, callback=_caps, help="A cap such as category=2; repeat for more."),
        click.option(
            "--diversity", type=click.FloatRange(0, 1), default=0.0, help="What unlikeness counts against score."
        ),
        titles_option,
        click.option("--encoding", help="The encoding of these files, if it is not UTF-8."),
    )


def wants_titles(model: Any, titles: bool | None, output: Path | None) -> bool:
    labels = model.catalog_.labels
    return bool(not output and labels and labels.title_column()) if titles is None else titles


def read_ids(model: Any, path: str, ids: Any, encoding: str | None, users: Any = None) -> Any:
    from fastrec.io.model_inputs import read_ids

    called = model.source_.columns if hasattr(model, "source_") else {}
    return read_ids(path, ids, users, called, **inputs.given({"encoding": encoding}))


def keywords(model: Any, options: dict[str, Any], output: Path | None) -> dict[str, Any]:
    """``list_options`` as the library takes them."""
    targets = model.catalog_.targets
    if (
        options["exclude_file"]
        and Path(options["exclude_file"]).is_file()
        and not Path(options["exclude_file"]).stat().st_size
    ):
        options = options | {"exclude_file": None}  # nothing to leave out today
    items, barred = (
        read_ids(model, options[name], targets, options["encoding"], model.user_ids_) if options[name] else None
        for name in ("items_file", "exclude_file")
    )
    exclude: Any = inputs.typed_ids(options["exclude"], targets)
    if hasattr(barred, "columns") and exclude:
        raise click.UsageError("--exclude does not go with a file of pairs; leave those items out of --items")
    if barred is not None:
        exclude = barred if hasattr(barred, "columns") else [*exclude, *barred.tolist()]
    same = {name: options[name] for name in ("n", "max_per", "diversity")}
    return {**same, "items": items, "exclude": exclude, "titles": wants_titles(model, options["titles"], output)}
