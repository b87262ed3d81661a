"""The ``fastrec`` command. Commands import the library only when they run, so help is instant."""

import atexit
import gc
import logging
import os
import sys
import warnings

import click

from fastrec._messages import printable
from fastrec._version import __version__
from fastrec.cli import (
    communities,
    compare,
    evaluate,
    explain,
    fit,
    predict,
    recommend,
    rules,
    scale,
    similar,
    tags,
    tune,
    update,
)
from fastrec.cli.inputs import explained


def _report(problem: BaseException, args: list[str]) -> None:
    text = explained(problem, cli.commands.get(args[0]))
    click.echo(f"fastrec: {printable(' '.join(text.split())) or type(problem).__name__}", err=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def cli() -> None:
    """Fast recommender systems.

    DATA is a file, the name of a data set such as ml-100k, or synthetic[:SHAPE]. A model is a name with
    any parameters after commas: lfm, lfm,n_factors=64 or published:K-LFM.
    """


for _module in (
    compare,
    evaluate,
    fit,
    update,
    predict,
    recommend,
    similar,
    explain,
    tags,
    rules,
    communities,
    tune,
    scale,
):
    cli.add_command(_module.command)


def run() -> None:
    """The installed command. Collecting garbage among the libraries' many objects would take a fifth of a short run."""
    for stream in (sys.stdout, sys.stderr):  # a pipe's encoding may lack the letters of an id
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(500_000)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # before the libraries' own handlers, so that it runs after them
    statuses.append(main())
    sys.exit(statuses[0])


def _leave(statuses: list[int]) -> None:
    """Skip the teardown of modules, which takes longer than most commands' work."""
    if statuses == [0]:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def main(args: list[str] | None = None) -> int:
    args = args or sys.argv[1:] or ["--help"]
    logger, handler = logging.getLogger("fastrec"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *_: _report(warning, args)  # type: ignore[arg-type, misc]
            return int(cli.main(args, "fastrec", standalone_mode=False) or 0)
    except click.Abort as abort:
        if isinstance(abort.__cause__, EOFError):  # Click takes it for the end of a prompt, and we ask nothing
            _report(abort.__cause__, args)
            return 1
        return 130
    except click.ClickException as error:
        click.echo(f"fastrec: {printable(' '.join(error.format_message().split()))}", err=True)
        return error.exit_code
    except (ValueError, TypeError, OSError, MemoryError, NotImplementedError, ImportError) as error:
        if os.environ.get("FASTREC_TRACEBACK"):
            raise
        _report(error, args)
        return 1
    finally:
        logger.removeHandler(handler)
