from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs
from fastrec.cli.output import check_outputs, emit, output_option

_SUPPORTS, _FEWEST_BASKETS = (0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002, 0.0001), 5
_ENOUGH_RULES, _ENOUGH_SETS = 100, 100_000


def _falling_supports(n_baskets: int) -> list[dict[str, Any]]:
    return [{"min_support": share} for share in (0.05, *(s for s in _SUPPORTS if s * n_baskets >= _FEWEST_BASKETS))]


def _advice(itemsets: Any, deriving: dict[str, Any], support: str) -> str:
    """Which threshold leaves nothing."""
    from fastrec.mining.rules import association_rules

    rules: Any = association_rules(itemsets, min_confidence=0).to_frame() if itemsets.kind == "all" else []
    if not len(rules):
        what = "No two items are together" if len(itemsets) else "No item is"
        return f"{what} in {itemsets.min_count:,} baskets; lower {support}"
    sure = rules[rules["confidence"] >= deriving["min_confidence"]]
    if len(sure):
        return f"The highest lift of a rule is {sure['lift'].max():.3g}; lower --min-lift"
    return f"The surest rule has a confidence of {rules['confidence'].max():.3g}; lower --min-confidence or {support}"


def _baskets(data: str, window: str | None, step: str | None, options: dict[str, Any]) -> Any:
    from fastrec.io.basket_files import read_baskets

    if window or step:
        return inputs.load_data(data, options, tags=True).baskets(window, step)
    if inputs.is_path(data):
        return read_baskets(data, **inputs.given(options))
    return inputs.load_data(data, options)


@click.command("rules")
@inputs.data_argument
@click.option("--min-support", type=float, help="The share of baskets that a set needs.  [default: chosen]")
@click.option("--min-count", type=int, help="The number of baskets that a set needs, instead.")
@click.option(
    "--max-len", type=click.IntRange(0), help="The longest set; 0 for no bound.  [default: 3, or 0 with --kind]"
)
@click.option("--min-confidence", type=float, default=0.5, help="The confidence that a rule needs.")
@click.option("--min-lift", type=float, help="The lift that a rule needs.")
@click.option("--max-consequent", type=click.IntRange(0), default=1, help="The longest consequent; 0 for no bound.")
@click.option("--max-itemsets", type=int, help="Stop past this many sets.  [default: 50 million]")
@click.option("--max-rules", type=int, help="Stop past this many rules.  [default: 50 million]")
@click.option("--itemsets", "sets_only", is_flag=True, help="List the frequent sets, and no rules.")
@click.option("--kind", type=click.Choice(["all", "closed", "maximal"]), default="all", help="List only such sets.")
@click.option("--cart", multiple=True, help="List what the rules add to a cart with this item; repeat for more.")
@click.option("--window", help="Read DATA as tags, with a basket for each user and window, such as 50D.")
@click.option("--step", help="The time between windows.  [default: half a window]")
@output_option
@inputs.file_options("basket", "item")
def command(
    data: str, sets_only: bool, window: str | None, step: str | None, output: Path | None, **options: Any
) -> None:
    """Mine association rules from the baskets in DATA.

    In a named data set, a basket is a user's items. Without a threshold, the support falls from 0.05 until there
    are a hundred rules, but not below five baskets.
    """
    from fastrec.data.baskets import Baskets
    from fastrec.data.ids import Ids
    from fastrec.mining.itemsets import frequent_itemsets
    from fastrec.mining.rules import association_rules

    check_outputs(output)
    mining = inputs.given({name: options.pop(name) for name in ("min_support", "min_count", "max_itemsets", "kind")})
    deriving = inputs.given({name: options.pop(name) for name in ("min_confidence", "min_lift", "max_rules")})
    is_condensed, max_len, cart = mining["kind"] != "all", options.pop("max_len"), options.pop("cart")
    mining["max_len"] = (None if is_condensed else 3) if max_len is None else max_len or None
    deriving["max_consequent"], sets_only = options.pop("max_consequent") or None, sets_only or is_condensed
    if cart and sets_only:
        raise click.UsageError("--cart needs rules, so it does not go with --itemsets or --kind")
    baskets = Baskets(_baskets(data, window, step, options))
    for threshold in [{}] if mining.keys() & {"min_support", "min_count"} else _falling_supports(len(baskets)):
        itemsets = frequent_itemsets(baskets, **mining, **threshold)
        result: Any = itemsets if sets_only else association_rules(itemsets, **deriving)
        if len(result) >= _ENOUGH_RULES or len(itemsets) > _ENOUGH_SETS:
            break
    if not output:
        click.echo(
            itemsets if sets_only else f"{result}, each in at least {itemsets.min_count:,} of {len(baskets):,} baskets"
        )
    if not len(result) and mining["max_len"] != 1:
        click.echo(
            f"fastrec: {_advice(itemsets, deriving, '--min-count' if 'min_count' in mining else '--min-support')}",
            err=True,
        )
    emit(result.recommend(inputs.typed_ids(cart, Ids(baskets.items, "item"))) if cart else result.to_frame(), output)
