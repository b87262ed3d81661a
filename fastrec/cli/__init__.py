"""The ``fastrec`` command. Commands import the library only when they run, so help is instant."""

import gc
import logging
import os
import re
import sys
import warnings
from typing import Any

import click

from fastrec import __version__
from fastrec.cli import communities, compare, fit, predict, recommend, rules, scale, tags, tune
from fastrec.cli.output import printable

_COLUMN_KEYWORDS = r"\b(user|item|rating|time|tag|basket)=(False|'[^']*')?"
_OTHER_KEYWORDS = (
    r"\b(sep|decimal|encoding|ids|duplicates|relevant|min_count|min_support|min_confidence|max_len|max_itemsets"
    r"|max_rules|max_consequent|user_attributes|item_attributes|header|dayfirst)=(True|False)?"
)


def _in_command_terms(message: object) -> str:
    """One line, in which the library's keywords are spelled as this command's options."""

    def column(match: re.Match[str]) -> str:
        return f"--{match[1]}-column {'none' if match[2] == 'False' else match[2] or ''}".strip()

    def other(match: re.Match[str]) -> str:
        return f"--{'no-' * (match[2] == 'False')}{match[1].replace('_', '-')} "

    text = re.sub(_OTHER_KEYWORDS, other, re.sub(_COLUMN_KEYWORDS, column, str(message)))
    return printable(" ".join(text.split()).replace(" ,", ","))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def cli() -> None:
    """Fast recommender systems.

    DATA is a file, the name of a data set such as ml-100k, or synthetic[:SHAPE]. A model is a name with
    any parameters after commas: lfm, lfm,n_factors=64 or published:K-LFM.
    """


for _module in (compare, fit, predict, recommend, tags, rules, communities, tune, scale):
    cli.add_command(_module.command)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    click.echo(f"fastrec: {_in_command_terms(message)}", err=True)


def run() -> None:
    """The installed command. Collecting garbage among the libraries' many objects would take a fifth of a short run."""
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(args: list[str] | None = None) -> int:
    logger, handler = logging.getLogger("fastrec"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(cli.main(args or sys.argv[1:] or ["--help"], "fastrec", standalone_mode=False) or 0)
    except click.Abort:
        return 130
    except click.ClickException as error:
        click.echo(f"fastrec: {printable(' '.join(error.format_message().split()))}", err=True)
        return error.exit_code
    except (ValueError, TypeError, OSError, MemoryError, NotImplementedError, ImportError) as error:
        if os.environ.get("FASTREC_TRACEBACK"):
            raise
        _show_warning(str(error) or type(error).__name__)
        return 1
    finally:
        logger.removeHandler(handler)
