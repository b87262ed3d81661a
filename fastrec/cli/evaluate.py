import zipfile
from pathlib import Path
from typing import Any

import click

from fastrec.cli import inputs, protocol
from fastrec.cli.output import check_outputs, emit, output_option


@click.command("evaluate")
@inputs.data_argument
@click.argument("test_file", metavar="[TEST]", required=False)
@click.option("-m", "--model", "spec", help="The model to fit on DATA.  [default: the one that fit would pick]")
@click.option("--lists", help="Judge this file of any tool's lists, whose training data is DATA, and no model.")
@protocol.split_options
@protocol.metric_options
@output_option
@inputs.rating_file_options
def command(
    data: str,
    test_file: str | None,
    spec: str | None,
    lists: str | None,
    split: str | None,
    test: str | None,
    seed: int,
    output: Path | None,
    **options: Any,
) -> None:
    """Measure one model: a saved one on TEST, or one fitted on DATA, or another tool's lists.

    DATA may be a model's file. TEST is the same as --test.
    """
    import pandas as pd

    from fastrec.core.storage import load
    from fastrec.core.tag_model import TagModel
    from fastrec.evaluation.compare import describe_splits, make_splits
    from fastrec.evaluation.metrics import evaluate
    from fastrec.io.model_inputs import read_lists_like
    from fastrec.models.blend.blend import Blend

    check_outputs(output)
    scoring, test = protocol.take_scoring(options), test or test_file
    if zipfile.is_zipfile(data):
        if spec or lists or split or not test:
            raise click.UsageError("A saved model is judged on a test file, and takes no --model, --lists or --split")
        model = load(data)
        scores = evaluate(model, protocol.read_test(test, options, model, isinstance(model, TagModel)), **scoring)
    else:
        if lists and spec:
            raise click.UsageError("Give --model or --lists, not both")
        models = [inputs.make_model(spec)] if spec else []
        table = inputs.data_for(models, data, options)
        splits = protocol.splits_for(table, split, test, None, 1, options)
        train, held_out = make_splits(table, splits, seed)[0]
        protocol.announce(data, table, describe_splits(table, splits), to_error=bool(output))
        if lists:
            scores = evaluate(read_lists_like(lists, table), held_out, train=train, **scoring)
        else:
            scores = evaluate((models[0] if models else Blend()).fit(train), held_out, **scoring)
    emit(pd.DataFrame([scores]), output)
