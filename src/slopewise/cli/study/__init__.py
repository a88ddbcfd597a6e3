"""`slopewise study …`"""

import typer

from slopewise.cli.study import deciding, filling, mending, showing

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Keep a durable study, and plan its batches.")
app.command()(filling.new)
app.command("import")(filling.import_log)
for command in (
    filling.record,
    filling.arm,
    filling.episode,
    filling.erase,
    filling.backup,
    deciding.plan,
    deciding.periods,
    deciding.close,
    mending.undo,
    mending.delete,
    mending.rename,
    showing.show,
    showing.report,
    showing.export,
):
    app.command()(command)
