"""A new test, from its form: the forecast, and then its first plan."""

import time
from itertools import zip_longest
from typing import Any, NamedTuple

import slopewise as sw
from slopewise import Study
from slopewise.lab.forecast import Forecast, forecast
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, distinct_names, text_of
from slopewise.model.payoffs import has_payoffs
from slopewise.model.wording import typed
from slopewise.reading.catalogue import Product
from slopewise.serve.console.forms import Form, number_in
from slopewise.serve.console.safeguards import safeguard
from slopewise.serve.jobs import study_of
from slopewise.serve.settings import Settings
from slopewise.study import find_arm, find_name

FEWEST_ROWS = 5  # of options, that the form shows
MORE_ROWS = 5  # added each time that the user asks for more
MOST_ROWS = 200
RUNS = 100  # simulated for a forecast
FORM_HOLDOUT = 0.1  # of a test with a control, if the field is left empty
OPTION_FIELDS = ("arm", "payoff", "guess", "place")  # the cells of an option's row


class _Draft(NamedTuple):
    """A test as its form describes it."""

    product: Product
    described: dict[AnyName, sw.Settings]  # its settings, under its name
    safeguards: dict[str, Any]  # keywords for `Study.plan`
    guesses: dict[AnyName, float]  # each arm's guessed mean, or empty


def first_form(study: Study) -> Form:
    """Return the form as it is first shown, with the study's own arms, if it has a list."""
    fields = [("visitors", "1000"), ("aim", study.aim)]
    listed = study.arms
    retired = study.retired
    if listed and len(listed) <= MOST_ROWS:
        for arm, payoff in zip(listed.names, listed.payoff, strict=True):
            if arm in retired:
                continue
            payoff_text = f"{payoff:.15g}" if has_payoffs(listed) else ""
            fields += [("arm", text_of(arm)), ("payoff", payoff_text)]
    return Form(tuple(fields))


def rows_of(form: Form) -> list[tuple[str, ...]]:
    """Each option's name, payoff, guess and place, with empty rows to type in."""
    rows = list(zip_longest(*map(form.every, OPTION_FIELDS), fillvalue=""))
    count = len(rows)
    if form["do"] == "more":
        count += MORE_ROWS
    count = max(count, FEWEST_ROWS)
    return rows + [("",) * len(OPTION_FIELDS)] * (min(count, MOST_ROWS) - len(rows))


def try_draft(settings: Settings, form: Form) -> Forecast | str:
    """Return the test's forecast, or the reason why there is none. A test that could not be created is refused."""
    study = study_of(settings)
    product, described, safeguards, guesses = _read(study, settings, form)
    study.plan({form["name"]: product.trials}, describe=described, dry_run=True, **safeguards)
    given = study.prospects(form["name"], **described[form["name"]])
    means = {find_name(given["arms"], arm): mean for arm, mean in guesses.items()} or None
    given |= {"min_share": described[form["name"]].get("min_share", 0), "holdout": safeguards["holdout"]}
    try:
        return forecast(batch=product.trials, means=means, runs=RUNS, seed=0, **given)
    except InputError as error:
        return str(error)


def create(settings: Settings, user: str, form: Form) -> None:
    """Store the form's test, with its plan for the current period."""
    study = study_of(settings).acting_as(user)
    product, described, safeguards, _ = _read(study, settings, form)
    study.plan(
        {form["name"]: product.trials}, describe=described, batch=settings.schedule.period(time.time()), **safeguards
    )


def _read(study: Study, settings: Settings, form: Form) -> _Draft:
    """Check the form, and return the test that it describes."""
    name = form.checked_name()
    if name in study:
        raise InputError(f"there is already a test named {name!r}")
    rows = _filled_rows(form)
    arms = _arms_of(study, rows)
    is_rate = study.space.family == "bernoulli"
    payoffs = _column(rows, arms, "payoff")
    places = _column(rows, arms, "place")
    _check_payoffs(study.arms, list(arms.values()), payoffs, form)
    if is_rate:
        percents = _column(rows, arms, "guess", 0, 100)
        guesses = {arm: percent / 100 for arm, percent in percents.items()}
    else:
        guesses = _column(rows, arms, "guess")
    features = _features(form)
    visitors = int(form.number("visitors", "the trials a period", 1, 1e12) or 1000)
    control = arms.get(form["control"])
    points = {arm: (place,) for arm, place in places.items()}
    product = Product(visitors, {arm: payoffs.get(arm) for arm in arms.values()}, features, control, points)
    described = study.settings_for({name: product}, distinct=bool(form["distinct"]), add_arms=True)
    described[name]["aim"] = form["aim"] or None
    described[name]["switchback"] = bool(form["switchback"])
    described[name]["confirm"] = form["confirm"].split()
    holdout = _holdout(form, has_control=control is not None)
    safeguards = safeguard(study, settings.schedule, described, holdout=holdout)
    return _Draft(product, described, safeguards, guesses)


def _filled_rows(form: Form) -> dict[str, tuple[str, ...]]:
    """Return the options' rows that are not empty, by their number from 1. Each needs a name, as does the control."""
    rows = {str(number): row for number, row in enumerate(rows_of(form), 1) if any(row)}
    for number in (*rows, form["control"]):
        is_named = number in rows and rows[number][0]
        if number and not is_named:
            raise InputError(f"option {number} has no name")
    if len(rows) < 2:
        raise InputError("a test needs two options or more")
    return rows


def _arms_of(study: Study, rows: dict[str, tuple[str, ...]]) -> dict[str, AnyName]:
    """Return the arm that each row names, by the row's number."""
    names = distinct_names([_arm(study, row[0]) for row in rows.values()], "option")
    texts = [arm for arm in names if isinstance(arm, str)]
    has_places = any(row[OPTION_FIELDS.index("place")] for row in rows.values())
    if texts and study.space.axes and not study.arms and not has_places:
        raise InputError(f"this study compares amounts, so the option {texts[0]!r} has to be a number")
    return dict(zip(rows, names, strict=True))


def _column(
    rows: dict[str, tuple[str, ...]], arms: dict[str, AnyName], field: str, *bounds: float
) -> dict[AnyName, float]:
    """Return each arm's number in one of `OPTION_FIELDS`, which must be filled in for all options or for none."""
    index = OPTION_FIELDS.index(field)
    given: dict[AnyName, float] = {}
    for number, row in rows.items():
        value = number_in(row[index], f"the {field} of option {number}", *bounds)
        if value is not None:
            given[arms[number]] = value
    if 0 < len(given) < len(rows):
        raise InputError(f"give every option a {field}, or none")
    return given


def _features(form: Form) -> dict[str, Any]:
    """Return the features that are filled in, by name."""
    return {
        key.removeprefix("feature "): typed(form[key])
        for key, _ in form.fields
        if key.startswith("feature ") and form[key]
    }


def _holdout(form: Form, has_control: bool) -> float | None:
    """Return the share that always gets the control, or None for a test without one."""
    holdout = form.share("holdout", "the holdout")
    if has_control:
        if holdout is None:
            return FORM_HOLDOUT
        return holdout
    if holdout:
        raise InputError("a holdout needs a control; choose one, or leave the holdout empty")
    return None


def _check_payoffs(listed: sw.Arms | None, arms: list[AnyName], payoffs: dict[AnyName, float], form: Form) -> None:
    """Refuse a new arm that has no payoff, or still has that of the arm it replaced.

    The form starts with the study's list, so it is easy to type over a price and leave the old price's payoff.
    """
    if listed is None or not has_payoffs(listed):
        return
    replaced = {
        payoff: name for name, payoff in zip(listed.names, listed.payoff.tolist(), strict=True) if name not in arms
    }
    for arm in arms:
        if arm not in listed and not payoffs:
            raise InputError(f"give the payoff of {text_of(arm)}, which the study's list does not have")
        if arm not in listed and payoffs[arm] in replaced and not form["same_payoff"]:
            raise InputError(
                f"{text_of(arm)} still has the payoff of {text_of(replaced[payoffs[arm]])}. Give its own, or tick "
                '"The payoffs are right"'
            )


def _arm(study: Study, text: str) -> AnyName:
    """Return the arm that a text names.

    That is one of the study's list; else a number, also with a decimal comma, unless the study's arms are texts.
    """
    from slopewise.reading.numbers import numbers_in

    listed = study.arms
    if listed:
        place = find_arm(listed, text)
        if place is not None:
            return listed.names[place]
    if study.has_labels:
        return text
    arm = typed(text)
    if not isinstance(arm, str):
        return arm
    numbers = set(numbers_in(text))
    if len(numbers) > 1:
        raise InputError(f"the option {text!r} could be either of two numbers; write it with a point, and no comma")
    if numbers:
        return numbers.pop()
    return text
