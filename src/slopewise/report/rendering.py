"""What the pages share: templates, figures as text, and charts as images within the page."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.compiled.types import Floats
from slopewise.formats.files import replacing
from slopewise.model.names import AnyName, text_of
from slopewise.report.plots import literal

BLUE, GREY = "#1f5fa8", "#9aa3ad"
WIDTHS = 8.4, 4.2  # inches, for a screen and for a phone


def render(template: str, currency: str, **values: Any) -> str:
    def money(value: float) -> str:
        sign, digits = "−" * (value < 0), _figure(abs(value))
        return (
            digits
            if math.isnan(value)
            else sign + (f"{digits} {currency}" if currency.isalpha() else currency + digits)
        )

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("slopewise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"name": text_of, "figure": _figure, "percent": _percent, "money": money}
    return environment.get_template(template).render(currency=currency, nan=math.nan, **values)


def write_page(page: str, path: object) -> None:
    with replacing(path) as file:
        file.write(page.encode())


def pictures(draw: Callable[[Figure], object], height: float) -> list[str]:
    """The addresses of an SVG image at each of WIDTHS."""
    addresses = []
    for width in WIDTHS:
        figure, image = Figure((width, height), layout="constrained"), io.BytesIO()
        draw(figure)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the tables spell out any name that the font cannot
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        addresses.append("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
    return addresses


def label(name: AnyName) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text_of(name))
    return literal(text if len(text) <= 24 else f"{text[:11]}…{text[-11:]}")


def name_ticks(axes: Axes, x: Floats, names: Sequence[AnyName], width: float) -> None:
    """As many as fit without touching."""
    ticks = [0]
    for place in range(1, len(x)):
        if x[place] - x[ticks[-1]] >= np.ptp(x) / (width * 2.2):
            ticks.append(place)
    labels = [label(names[place]) for place in ticks]
    slanted = max(map(len, labels)) * len(labels) > width * 6
    axes.set_xticks(x[ticks], labels, rotation=35 * slanted, ha="right" if slanted else "center")


def _figure(value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def _percent(value: float) -> str:
    return (
        "–"
        if math.isnan(value)
        else "any"
        if math.isinf(value)
        else f"{value:.2%}"
        if 0 < abs(value) < 0.01
        else f"{value:.1%}"
    )
