"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import re
import sys
import warnings
from typing import Annotated

import typer

from slopewise.cli import backtest, bound, demo, forecast, learn, replay, reproduce, serve, study, sweep
from slopewise.cli.output import printable
from slopewise.model.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    learn.learn,
    replay.replay,
    backtest.backtest,
    forecast.forecast,
    bound.bound,
    reproduce.reproduce,
    sweep.sweep,
    serve.serve,
):
    app.command()(command)
app.add_typer(study.app, name="study")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"slopewise {version('slopewise')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Bandits that learn from past episodes how alike their arms are."""


def _tell(kind: str, message: object) -> None:
    """The library writes an option as `name`; here that is --name. What stands in quotes is the user's."""
    pattern = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![^\s(])`(\w+)(=False)?`(?! extra|[./]\w)"""
    text = re.sub(
        pattern,
        lambda found: f"--{'no-' * bool(found[2])}{found[1].replace('_', '-')}" if found[1] else found[0],
        str(message),
    )
    print(f"{kind}: {printable(text.removeprefix('slopewise: '))}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if hasattr(sys.stdout, "reconfigure"):  # a console may lack π or a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    given = sys.argv[1:] if arguments is None else arguments
    # Beside --wide, --rate is a flag, which the parser cannot be told.
    bare = [word == "--rate" and after[:2] == "--" for word, after in zip(given, [*given[1:], "--"], strict=False)]
    arguments = ["--rate=true" if flag and "--wide" in given else word for word, flag in zip(given, bare, strict=True)]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell("Warning", message)
        try:
            app(arguments, prog_name="slopewise")
        except InputError as error:
            _tell("Error", error)
            sys.exit(2)
        except MemoryError:
            _tell("Error", "that needs more memory than there is; ask for fewer runs, rounds or arms")
            sys.exit(2)
