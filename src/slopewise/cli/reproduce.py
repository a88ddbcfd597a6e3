from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, Seed, emit, progress


def reproduce(
    figure: Annotated[str, Argument(metavar="FIGURE", help="fig1, fig3, fig4, fig5, fig6 or all.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the images and CSV files go.")],
    quick: Annotated[
        bool, Option("--quick", help="A tenth of the runs and rounds: too few to judge claims by.")
    ] = False,
    printed: Annotated[
        bool, Option("--printed", help="Cap only the best arms' rates, as the paper prints it.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Redraw the paper's figures, and test its claims."""
    from slopewise.formats.files import make_folder
    from slopewise.formats.sheets import write_table
    from slopewise.lab import paper
    from slopewise.report.plots import save_numbers, save_panels

    figures = paper.reproduce(figure, quick=quick, seed=seed, printed=printed)
    out = make_folder(out)
    claims = []
    count = len(paper.FIGURES) if figure == "all" else 1
    with progress("Simulating", count) as step:
        for made in figures:
            save_panels(made.panels, out / f"{made.name}.png", lettered=True)
            for panel in made.panels:
                save_numbers(panel, out / f"{made.name}-{panel.name}.csv")
            claims += [(made.name, claim) for claim in made.claims]
            step()
    fields = ["figure", "claim", "measure", "value", "low", "high", "needs", "held", "verdict"]
    records = [(name, c.text, c.measure, *c.measured, c.needs, c.held, c.verdict) for name, c in claims]
    write_table(out / f"claims-{figure}.csv", fields, records)
    rows = [(name, c.text, c.measure, c.measured.text(".4g"), c.needs, c.verdict) for name, c in claims]
    summary = f"{sum(claim.held for _, claim in claims)} of {len(claims)} claims held"
    if quick:
        summary += ", at reduced size"
    if printed:
        summary += ", with the cap as printed"
    emit(
        as_json,
        {
            "quick": quick,
            "printed": printed,
            "out": out,
            "claims": [dict(zip(fields, r, strict=True)) for r in records],
        },
        [("figure", "claim", "measure", "value (95% interval)", "needs", "verdict"), *rows],
        f"{summary}. The figures are in {out}.",
    )
