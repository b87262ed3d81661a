"""What commands take: data, models, ids and a cluster."""

import ast
import contextlib
import functools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from fastrec._messages import Option, message_of

_LAYOUTS = ("long", "lists", "wide", "categories")


def _column(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    if value and option.name == "basket" and "," in value:
        return [_column(context, option, each) for each in value.split(",")]
    return False if value == "none" else int(value) if value and value.isdecimal() else value


def with_options(command: Any, *options: Any) -> Any:
    for option in reversed(options):
        command = option(command)
    return command


def file_options(*roles: str) -> Callable[[Any], Any]:
    """The options for reading a table with these columns. They reach the command as keywords."""
    options = [
        *(
            click.option(f"--{role}-column", role, callback=_column, help=f"The {role} column's name or number.")
            for role in roles
        ),
        click.option("--layout", type=click.Choice(_LAYOUTS[: 3 + ("basket" in roles)]), help="What a line holds."),
        click.option("--missing", type=click.Choice(["error", "drop"]), help="Rows that lack an id or a rating."),
        click.option("--sep", help="The separator, if it is not found by itself."),
        click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--dayfirst/--no-dayfirst", default=None, help="Whether 01/02/2024 is in February."),
        click.option("--encoding", help="The file's encoding, if it is not UTF-8."),
        click.option("--ids", type=click.Choice(["auto", "string"]), help="Keep ids as strings even if numeric."),
    ]
    if "rating" in roles:
        options += [
            click.option("--duplicates", type=click.Choice(["last", "mean", "sum", "error"]), help="Repeated pairs."),
            click.option("--user-attributes", help="A file with a row for each user."),
            click.option("--item-attributes", help="A file with a row for each item."),
        ]

    return lambda command: with_options(command, *options)


rating_file_options = file_options("user", "item", "rating", "time")
data_argument = click.argument("data", default="synthetic")


def given(options: dict[str, Any]) -> dict[str, Any]:
    chosen = {name: value for name, value in options.items() if value is not None}
    return chosen | ({"sep": "\t"} if chosen.get("sep") in (r"\t", "tab") else {})


def is_path(source: str) -> bool:
    """Whether DATA is a file or a folder of parts. A data set's name wins over a folder of that name."""
    from fastrec.datasets import NAMES

    return Path(source).is_file() or (Path(source).is_dir() and source.lower() not in NAMES)


def load_data(source: str, options: dict[str, Any], tags: bool = False) -> Any:
    """Ratings or tags from a file, a named data set or the generator."""
    import fastrec.datasets as datasets
    from fastrec.io.readers import read_ratings
    from fastrec.io.tag_files import read_tags

    name, _, shape = source.partition(":")
    if Path(source).is_file() or (name != "synthetic" and source.lower() not in datasets.NAMES):
        if not Path(source).exists() and not Path(source).suffix:
            raise FileNotFoundError(f"{source} is neither a file nor one of {', '.join(datasets.NAMES)}, synthetic")
        return (read_tags if tags else read_ratings)(source, **given(options))
    if given(options):
        raise click.UsageError(f"The options for reading a file do not apply to {source}")
    if name == "synthetic":
        size = tuple(map(int, shape.split("x"))) if re.fullmatch(r"\d+x\d+x\d+", shape) else shape or "ml-100k"
        return (datasets.synthetic_tags if tags else datasets.synthetic)(size)
    return (datasets.load_tags if tags else datasets.load)(source)


def load_like(source: str, options: dict[str, Any], like: Any, tags: bool = False) -> Any:
    """Ids that look like integers are strings where those of the training data or model are."""
    from fastrec.data.ids import Ids

    data = load_data(source, options, tags)
    known, read = ({ids.noun: ids for ids in vars(each).values() if isinstance(ids, Ids)} for each in (like, data))
    as_text = {noun: str for noun, ids in known.items() if ids.are_strings and not read[noun].are_strings}
    if not as_text:
        return data
    if tags:
        return type(data)(data.to_frame().astype(as_text))
    attributes = {
        f"{noun}_attributes": table.rename(index=as_text.get(noun, lambda same: same))
        for noun in ("user", "item")
        if (table := getattr(data, f"{noun}_attributes")) is not None
    }
    rating = data.has_rating_column and None
    return type(data)(data.events().astype(as_text), rating=rating, duplicates=data.duplicates, **attributes)


def literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    return text


def make_model(spec: str) -> Any:
    """A model from ``name[,parameter=value...]`` or ``published:name[,...]``."""
    from fastrec.core.parameters import check_params
    from fastrec.models.papers import by_name

    name, *settings = (part.strip() for part in spec.split(","))
    if malformed := [setting for setting in settings if "=" not in setting]:
        raise click.UsageError(f"Expected parameter=value in --model, not {malformed[0]!r}")
    model = by_name(name).set_params(**{key: literal(value) for key, _, value in (s.partition("=") for s in settings)})
    check_params(model)
    return model


def data_for(models: Sequence[Any], source: str, options: dict[str, Any]) -> Any:
    """Tags for tag models, and ratings for the others."""
    from fastrec.core.tag_model import TagModel

    kinds = {isinstance(model, TagModel) for model in models}
    if len(kinds) > 1:
        raise click.UsageError("Tag models and item models learn from different data; run them apart")
    if kinds == {True} and (
        other := given(options).keys() & {"rating", "duplicates", "user_attributes", "item_attributes"}
    ):
        raise click.UsageError(f"Tags have no {other.pop().replace('_', ' ')}")
    return load_data(source, options, tags=kinds == {True})


def typed_ids(texts: Sequence[str], ids: Any) -> list[Any]:
    """Ids from the command line, as the kind that a model has."""
    return [text if ids.are_strings or not re.fullmatch(r"0|-?[1-9][0-9]*", text) else int(text) for text in texts]


def cluster_options(command: Any) -> Any:
    command = click.option("--scheduler", help="Run on the Dask cluster with this scheduler address.")(command)
    return click.option("--jobs", type=int, help="How many processes to use; -1 is one a core.")(command)


@contextlib.contextmanager
def cluster(scheduler: str | None, jobs: int | None) -> Iterator[int]:
    """Yield ``n_jobs``, with joblib's backend set to the cluster if there is one."""
    if scheduler is None:
        yield 1 if jobs is None else jobs
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask; install it with: pip install 'dask[distributed]'") from None
    with Client(scheduler, timeout=10), joblib.parallel_config(backend="dask"):
        yield -1


def _spell(command: click.Command | None, option: Option) -> str:
    """A library keyword as the command's own option, if it has one."""
    for parameter in command.params if command else ():
        if parameter.name == option.name:
            if parameter.secondary_opts:
                return (parameter.secondary_opts if option.value is False else parameter.opts)[-1]
            value = "" if option.value is ... else "none" if option.value is False else shlex.quote(str(option.value))
            return f"{parameter.opts[-1]} {value}".strip()
    return str(option)


def explained(problem: BaseException, command: click.Command | None) -> str:
    return message_of(problem).spelled(functools.partial(_spell, command))
