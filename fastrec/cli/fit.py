from pathlib import Path
from typing import Any

import click

from fastrec._files import require_writable
from fastrec._messages import printable
from fastrec.cli import inputs
from fastrec.cli.output import refuse_overwriting_input


@click.command("fit")
@inputs.data_argument
@click.option("-m", "--model", "spec", help="The model.  [default: blend]")
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The model file to write.")
@inputs.rating_file_options
def command(data: str, spec: str | None, output: Path, **file_options: Any) -> None:
    """Fit a model on all of DATA, and save it."""
    from fastrec.models.blend.blend import Blend

    require_writable(output)
    refuse_overwriting_input(click.get_current_context(), output)
    models = [inputs.make_model(spec)] if spec else []
    table = inputs.data_for(models, data, file_options)
    model = models[0] if models else Blend()
    model.fit(table).save(output)
    click.echo(printable(f"Fitted {model!r} on {table}, and saved it to {output}"))
