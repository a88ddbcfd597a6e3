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


def _as_flag(found: re.Match[str]) -> str:
    """Return `name` as --name and `name=False` as --no-name. Quoted text is the user's, and stays as it is."""
    if not found[1]:
        return found[0]
    prefix = "--no-" if found[2] else "--"
    return prefix + found[1].replace("_", "-")


def _tell(kind: str, message: object) -> None:
    """Print a warning or an error, with the library's options spelt as the command line's."""
    pattern = r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![^\s(])`(\w+)(=False)?`(?! extra|[./]\w)"""
    text = re.sub(pattern, _as_flag, str(message))
    print(f"{kind}: {printable(text.removeprefix('slopewise: '))}", file=sys.stderr)


def _with_rate_value(given: list[str]) -> list[str]:
    """Return the arguments with a value for a bare --rate: beside --wide it is a flag, which the parser cannot know."""
    arguments = list(given)
    if "--wide" in given:
        for index, following in enumerate([*given[1:], "--"]):
            if given[index] == "--rate" and following.startswith("--"):
                arguments[index] = "--rate=true"
    return arguments


def main(arguments: list[str] | None = None) -> None:
    """Run the command line on `arguments`, by default the process's own. Bad input exits with status 2."""
    if hasattr(sys.stdout, "reconfigure"):  # a console may lack π or a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        arguments = sys.argv[1:]
    arguments = _with_rate_value(arguments)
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
