"""What the pages share: templates, and how figures are written."""

import datetime
import math
import time
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import jinja2

from slopewise.formats.files import replacing
from slopewise.model.names import AnyName, called, text_of
from slopewise.model.wording import chance, counted, decimals_for, figure
from slopewise.study import lift_of

WHOLE_FROM = 1000  # the size of amounts whose cents say nothing


class Unit(NamedTuple):
    """How the figures of one column are written."""

    decimals: int
    currency: str = ""
    is_percent: bool = False
    is_fixed: bool = False  # whether a small one is rounded like the rest

    @property
    def _factor(self) -> int:
        return 100 if self.is_percent else 1

    def __call__(self, value: float) -> str:
        if not math.isfinite(value):
            return figure(value)
        size = abs(value) * self._factor
        if self.is_fixed:
            digits = f"{size:,.{self.decimals}f}"
        else:
            digits = figure(size, self.decimals)
        if self.currency and digits[-2:-1] == ".":  # cents take two digits
            digits += "0"
        sign = "−" if value < 0 and digits.strip("0.") else ""
        amount = self.currency + digits
        if self.currency.isalpha():  # a code such as EUR follows the figure
            amount = f"{digits}\N{NO-BREAK SPACE}{self.currency}"
        if self.is_percent:
            amount += "%"
        return sign + amount

    def tick(self, value: float) -> str:
        """A round figure, with no more decimals than it has."""
        size = f"{abs(value) * self._factor:.12f}".rstrip("0")
        return self._replace(decimals=len(size.partition(".")[2]), is_fixed=True)(value)


def unit_for(rows: Iterable[tuple[float, float, float]], currency: str = "", is_percent: bool = False) -> Unit:
    """Return the unit in which to write estimates, each given with the ends of its interval."""
    factor = 100 if is_percent else 1
    scaled = [[factor * value for value in row] for row in rows]
    decimals = decimals_for((row[0] for row in scaled), (row[2] - row[1] for row in scaled))
    if currency and decimals == 1:  # cents take two digits
        decimals = 2
    return Unit(decimals, currency, is_percent)


def unit_of_totals(values: Iterable[float], currency: str) -> Unit:
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    if largest >= WHOLE_FROM:
        return Unit(0, currency, is_fixed=True)
    return Unit(max(decimals_for([largest]), 2), currency, is_fixed=True)


def currency_of(family: str, is_paid: bool, currency: str) -> str:
    """A value is money if there are payoffs, or if rewards are amounts and not counts."""
    if is_paid or family in ("gaussian", "exponential"):
        return currency.strip()
    return ""


def with_cents(arm: AnyName, arm_name: str) -> AnyName:
    """Return a price such as 27.5 as "27.50", and any other arm as it is."""
    if "price" in arm_name.lower() and isinstance(arm, float) and arm == round(arm, 2):
        return f"{arm:.2f}"
    return arm


def percent(value: float) -> str:
    """Return a share in percent, or a dash for NaN."""
    if math.isnan(value):
        return "–"
    if 0 < value < 0.001:
        return "<0.1%"
    return f"{value:,.1%}"


def moment(when: float | str) -> str:
    """Return the date and minute in UTC of a Unix time or an ISO 8601 text."""
    if isinstance(when, str):
        when = datetime.datetime.fromisoformat(when).timestamp()
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(when))


@cache
def _templates(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "slopewise.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"name": text_of, "percent": percent, "chance": chance, "counted": counted}
    environment.filters |= {"moment": moment, "called": called, "lift": lift_of, "whole": "{:,.0f}".format}
    return environment


def render(template: str, package: str = "slopewise.report", **values: Any) -> str:
    """Return a template's HTML, filled with `values`. The templates of `package` can extend those of reports."""
    return _templates(package).get_template(template).render({"layout": "base.html", **values})


def write_page(page: str, path: object) -> None:
    with replacing(path) as file:
        file.write(page.encode())
