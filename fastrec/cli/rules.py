from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option


def _baskets(data: str, window: str | None, step: str | None, options: dict[str, Any]) -> Any:
    from fastrec.io.basket_files import read_baskets

    if window or step:
        return inputs.load_data(data, options, tags=True).baskets(window, step)
    if inputs.is_path(data):
        return read_baskets(data, **inputs.given(options))
    return inputs.load_data(data, options)


@click.command("rules")
@inputs.data_argument
@click.option("--min-support", type=float, help="The share of baskets that a set needs.  [default: 0.05]")
@click.option("--min-count", type=int, help="The number of baskets that a set needs, instead.")
@click.option("--max-len", type=click.IntRange(0), default=3, help="The longest set; 0 for no bound.")
@click.option("--min-confidence", type=float, default=0.5, help="The confidence that a rule needs.")
@click.option("--max-consequent", type=click.IntRange(0), default=1, help="The longest consequent; 0 for no bound.")
@click.option("--max-itemsets", type=int, help="Stop past this many sets.  [default: 50 million]")
@click.option("--max-rules", type=int, help="Stop past this many rules.  [default: 50 million]")
@click.option("--itemsets", "sets_only", is_flag=True, help="List the frequent sets, and no rules.")
@click.option("--window", help="Read DATA as tags, with a basket for each user and window, such as 50D.")
@click.option("--step", help="The time between windows.  [default: half a window]")
@output_option
@inputs.file_options("basket", "item")
def command(
    data: str, sets_only: bool, window: str | None, step: str | None, output: Path | None, **options: Any
) -> None:
    """Mine association rules from the baskets in DATA.

    In a named data set, a basket is a user's items.
    """
    from fastrec.mining.itemsets import association_rules, frequent_itemsets

    check_outputs(output)
    mining = inputs.given({name: options.pop(name) for name in ("min_support", "min_count", "max_itemsets")})
    if not mining.keys() & {"min_support", "min_count"}:
        mining["min_support"] = 0.05
    deriving = inputs.given({name: options.pop(name) for name in ("min_confidence", "max_rules")})
    max_len, max_consequent = options.pop("max_len") or None, options.pop("max_consequent") or None
    itemsets = frequent_itemsets(_baskets(data, window, step, options), max_len=max_len, **mining)
    result = itemsets if sets_only else association_rules(itemsets, max_consequent=max_consequent, **deriving)
    if not output:
        click.echo(result)
    emit(result.to_frame(), output)
