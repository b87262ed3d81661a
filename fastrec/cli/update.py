from pathlib import Path
from typing import Any

import click

from fastrec._files import require_writable, sole_writer
from fastrec._messages import printable
from fastrec.cli import inputs
from fastrec.cli.output import refuse_overwriting_input

_ROLES = ("user", "item", "rating", "time")


def _as_in_training(model: Any, data: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options for reading, with the model's own columns and rule for repeats where none is given."""
    import pandas as pd

    from fastrec.core.source import remembered
    from fastrec.io.model_inputs import column_names

    source, given = model.source_, inputs.given(options)
    dialect = {name: given[name] for name in given.keys() & {"sep", "header", "encoding", "layout"}}
    names = column_names(data, {role: given.get(role, source.columns.get(role)) for role in _ROLES[:2]}, **dialect)
    usual = remembered(pd.DataFrame(columns=names), source.columns, *_ROLES) if names else {}
    return usual | {"duplicates": None if source.duplicates == "error" else source.duplicates} | given


@click.command("update")
@click.argument("saved", metavar="MODEL_FILE")
@click.argument("data")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write here instead of replacing MODEL_FILE.")
@inputs.rating_file_options
def command(saved: str, data: str, output: Path | None, **options: Any) -> None:
    """Take the new events in DATA into a saved model.

    The file is replaced in one step, so a reader sees the old model or the new, and a failure changes nothing.
    """
    from fastrec.core.model import Model
    from fastrec.core.storage import load

    target = require_writable(output or saved)
    refuse_overwriting_input(click.get_current_context(), target)
    with sole_writer(target):
        model = load(saved)
        if not isinstance(model, Model):
            raise click.UsageError(f"{model!r} recommends tags, and takes no updates; fit it again")
        new = inputs.load_like(data, _as_in_training(model, data, options) if inputs.is_path(data) else options, model)
        model.partial_fit(new).save(target)
    click.echo(printable(f"Updated {model!r} with {new}, and saved it to {output or saved}"))
