"""How the commands that measure choose their test data, and what they count."""

from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs

_SPLITS = ("random", "time", "last", "last-basket")
_NOT_FOR_TEST_FILES = ("user_attributes", "item_attributes")


def split_options(command: Any) -> Any:
    return inputs.with_options(
        command,
        click.option("--split", type=click.Choice(_SPLITS), help="What to hold out.  [default: random]"),
        click.option("--test", help="Judge on this file, read with the same options, and train on all of DATA."),
        click.option("--relevant", type=float, help="The lowest rating that is a hit.  [default: any but a dislike]"),
        click.option(
            "--exclude-seen/--include-seen", default=True, help="Whether buying again is left out, or counts."
        ),
        click.option("--seed", type=click.IntRange(0), default=0, help="The seed of random splits."),
    )


def metric_options(command: Any) -> Any:
    return inputs.with_options(
        command,
        click.option(
            "-n", type=click.IntRange(1), multiple=True, default=(10,), help="A list length; repeat for more."
        ),
        click.option("--metric", "metrics", multiple=True, help="Compute only this metric; repeat for more."),
    )


def take_scoring(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of ``evaluate``, taken out of a command's options."""
    scoring = {name: options.pop(name) for name in ("relevant", "exclude_seen", "n", "metrics") if name in options}
    if isinstance(scoring.get("n"), tuple) and len(scoring["n"]) == 1:
        scoring["n"] = scoring["n"][0]
    return {name: value for name, value in scoring.items() if value != ()}


def read_test(source: str, options: dict[str, Any], like: Any, tags: bool) -> Any:
    return inputs.load_like(source, {k: v for k, v in options.items() if k not in _NOT_FOR_TEST_FILES}, like, tags)


def splits_for(
    table: Any, split: str | None, test: str | None, folds: int | None, usual: int, options: dict[str, Any]
) -> Any:
    """``compare``'s ``splits``. Without any option that is ``usual``, a number of random folds."""
    from fastrec.data.tags import Tags

    if sum([test is not None, split not in (None, "random"), folds is not None]) > 1 or (test and split):
        raise click.UsageError("--test, --folds and a --split by time each choose the test data; give one")
    if test is not None:
        return [(table, read_test(test, options, table, isinstance(table, Tags)))]
    return (folds or usual) if split in (None, "random") else split


def announce(source: str, table: Any, description: str, to_error: bool) -> None:
    advice = "; --split time would not" if "came after" in description else ""
    click.echo(f"{Path(source).name}: {table}, {description}{advice}", err=to_error)
