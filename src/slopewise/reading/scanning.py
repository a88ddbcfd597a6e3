"""The first stage of `read_history`: opening the source, and summing its rows."""

from slopewise.model.errors import InputError, some
from slopewise.reading.cells import summed_cells
from slopewise.reading.columns import Columns
from slopewise.reading.gaps import STATE, Gaps
from slopewise.reading.header import Layout
from slopewise.reading.labels import Labels
from slopewise.reading.numbers import NumberReader
from slopewise.reading.options import Options
from slopewise.reading.points import (
    category_names,
    stand_in_for,
)
from slopewise.reading.sources import open_table
from slopewise.reading.table import FILE, SOURCE, Table


def scan(source: object, options: Options, columns: Columns) -> tuple[Labels, Gaps]:
    """Return the summed rows with a reader of their labels, and what is known of the cells that had no value."""
    outcomes = columns.outcomes
    table = open_table(source, _layout(options, columns))
    _check_sources(table, columns.episodes, columns.arms)
    numbers = NumberReader(table, options.decimal, columns.numeric(options.labels), outcomes.counts, outcomes.sums)
    meant = (*options.renamed, *(outcomes.success or ()), *category_names(options.space))
    gaps = Gaps(
        numbers,
        missing=str(options.missing),
        spellings=options.missing_values,
        meant=[text.strip().lower() for text in meant],
        arms=columns.arms,
        required=_required_columns(columns, options.missing),
        stand_ins=_stand_ins(columns, options),
        none_is_value=columns.imply_search,
        is_exact=options.variance == 0,
    )
    cells = summed_cells(
        numbers,
        gaps,
        outcomes,
        episodes=columns.episodes,
        arms=columns.arms,
        others=columns.other_keys(table),
        features=columns.features,
        cumulative=options.cumulative,
        add_up=options.add_up,
    )
    return Labels(cells, numbers, options.renamed, options.dayfirst), gaps


def _layout(options: Options, columns: Columns) -> Layout:
    optional = []
    if options.missing == "failed" and options.header:
        optional.append(STATE)
    return Layout(
        wanted=columns.in_header,
        optional=optional,
        header=options.header,
        wide=options.wide,
        separator=options.separator,
        encoding=options.encoding,
        sheet=options.sheet,
        totals=options.totals,
        meant=options.renamed,
    )


def _check_sources(table: Table, episodes: list[str], arms: list[str]) -> None:
    """Names that are taken from files or sheets must tell them apart."""
    listed = some(part.name or part.label for part in table.parts)
    named = [part for part in table.parts if part.name]
    if FILE in episodes:
        distinct = len({(part.file, part.name) for part in named})
    else:
        distinct = len({part.name for part in named})
    if SOURCE in arms and (distinct < 2 or any(part.name is None for part in table.parts)):
        raise InputError(f"name the `arm` column, or give a file or a sheet for each arm, not just {listed}")
    if FILE in episodes and any(part.file is None or part.file == part.name for part in table.parts):
        raise InputError("name the `episode` column or the `arm` column; the files' names can stand for only one")
    if SOURCE in episodes and distinct < len(table.parts):
        raise InputError(
            f"name the `episode` column, or give files or sheets that each have a name of their own, not {listed}"
        )


def _required_columns(columns: Columns, missing: str) -> dict[str, bool]:
    """Return the columns in which every row needs a value, each with whether it holds names."""
    required = dict.fromkeys([*columns.episodes, *columns.arms], True)
    if not columns.outcomes.is_rate and missing != "failed":
        required |= dict.fromkeys(columns.outcomes.columns, False)
    return required


def _stand_ins(columns: Columns, options: Options) -> dict[str, str]:
    """Return, by column, the text for an empty cell that stands for an axis which a tuner's run did not use."""
    if options.missing != "failed":
        return {}
    if options.space:
        return {column: stand_in_for(options.space.axes[name]) for column, name in columns.on_axes.items()}
    if columns.imply_search:
        return dict.fromkeys(columns.arms, "None")
    return {}
