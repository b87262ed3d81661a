"""Where a command's table goes."""

from pathlib import Path
from typing import Any

import click

from fastrec._files import PAGE_ENDINGS
from fastrec._messages import printable

_MAX_PRINTED_ROWS = 1000
_INPUTS = (
    "data",
    "model_file",
    "user_attributes",
    "item_attributes",
    "test",
    "test_file",
    "lists",
    "items_file",
    "exclude_file",
    "users_file",
)


def _cell(value: Any) -> str:
    import pandas as pd

    return "-" if pd.isna(value) is True else str(printable(value))


def refuse_overwriting_input(context: click.Context, path: Path) -> None:
    inputs = [context.params.get(name) for name in _INPUTS]
    if path.exists() and any(name and Path(name).exists() and path.samefile(name) for name in inputs):
        raise click.UsageError(f"{path} is also an input; writing to it would destroy it")


def _is_page(output: Path) -> bool:
    return output.suffix.lower() in PAGE_ENDINGS


def check_outputs(output: Path | None, plot: Path | None = None) -> None:
    """Fail before the work, not after it."""
    if output:
        refuse_overwriting_input(click.get_current_context(), output)
        if _is_page(output):
            from fastrec.evaluation.pages import check_destination as check_page

            check_page(output)
        else:
            from fastrec.io.writers import check_destination

            check_destination(output)
    if plot:
        from fastrec import plots

        plots.check_destination(plot)


output_option = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write .csv, .parquet, .json, or a report as .html or .md."
)
plot_option = click.option("--plot", type=click.Path(path_type=Path), help="Also draw a .png, .svg or .pdf file.")


def emit(frame: Any, output: Path | None) -> None:
    if output and _is_page(output):
        from fastrec.evaluation.reports import write_report

        if data := click.get_current_context().params.get("data"):
            frame.attrs["setting"] = {"source": Path(data).name, **frame.attrs.get("setting", {})}
        write_report(frame, output)
    elif output:
        from fastrec.io.writers import write_table

        write_table(frame, output)
    elif frame.empty:
        click.echo("  ".join(frame.columns))
    else:
        shown = frame.head(_MAX_PRINTED_ROWS)
        shown = shown.assign(
            **{name: shown[name].astype(object).map(_cell) for name in shown.select_dtypes(exclude="number")}
        )
        click.echo(shown.to_string(index=False, float_format="{:.4f}".format, na_rep="-"))
        if len(frame) > len(shown):
            click.echo(f"... and {len(frame) - len(shown):,} more rows; --output writes them all", err=True)
