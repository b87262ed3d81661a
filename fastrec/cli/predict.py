from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("predict")
@click.argument("model_file")
@click.argument("data", required=False)
@click.option("-u", "--user", "users", multiple=True, help="A user; repeat for more.")
@click.option("-i", "--item", "items", multiple=True, help="An item; repeat for more.")
@output_option
@inputs.file_options("user", "item")
def command(
    model_file: str,
    data: str | None,
    users: tuple[str, ...],
    items: tuple[str, ...],
    output: Path | None,
    **file_options: Any,
) -> None:
    """Predict ratings for the user-item pairs in DATA, or for --user and --item."""
    from fastrec.core.model import Model
    from fastrec.core.storage import load

    if bool(data) == bool(users or items) or bool(users) != bool(items):
        raise click.UsageError("Give either DATA with the pairs, or both --user and --item")
    import pandas as pd

    from fastrec.io.model_inputs import read_pairs

    check_outputs(output)
    model = load(model_file)
    if not isinstance(model, Model):
        raise click.UsageError(f"{model!r} recommends tags, and predicts no ratings")
    if data is None:
        pairs = {"user": inputs.typed_ids(users, model.user_ids_), "item": inputs.typed_ids(items, model.item_ids_)}
    elif inputs.is_path(data):
        pairs = read_pairs(data, model.user_ids_, model.item_ids_, **inputs.given(file_options))
    else:
        pairs = dict(inputs.load_data(data, file_options).to_frame()[["user", "item"]])
    predictions = model.predict(pairs["user"], pairs["item"])
    columns = {name: ids[0] if len(ids) == 1 else ids for name, ids in pairs.items()}
    emit(pd.DataFrame({**columns, "prediction": predictions}), output)
