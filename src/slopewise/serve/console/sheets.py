"""Uploaded sheets of results or products: which column is which, the account of their rows, and storing them."""

import hashlib
import re
import secrets
import shutil
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from slopewise import Study
from slopewise.model.errors import InputError, some, warn
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import is_date
from slopewise.model.wording import counted
from slopewise.reading.header import header_key
from slopewise.serve.console.forms import Form
from slopewise.serve.jobs import study_of
from slopewise.serve.settings import Settings
from slopewise.study import FEWEST_TRIALS, Revision, Schedule, first_lines, gain_in_words, is_ahead

if TYPE_CHECKING:
    from slopewise.reading.catalogue import Product

KEPT_SECONDS = 3600
MOST_CHANGES = 20
RESULTS = "results"
PRODUCTS = "products"
_SHARED = {
    "episode": ("Test", "episode test product sku item experiment productid"),
    "arm": ("Option", "arm option variant variation price discount"),
    "trials": ("Trials", "trials visitors visits users sessions impressions views"),
    "payoff": ("Payoff", "payoff margin"),
    "coords": ("Place of the option", "coords x"),
}
# For each kind of sheet, the readers' options that name a column: each with its label, and headings that suggest it.
COLUMNS = {
    RESULTS: _SHARED
    | {
        "reward": ("Sum of rewards", "reward orders conversions purchases sales clicks successes"),
        "rate": ("Or their average", ""),
        "period": ("Day", "period day date"),
        "squares": ("Sum of squared rewards", "squares"),
    },
    PRODUCTS: _SHARED
    | {
        "control": ("Control", "control usual"),
        "low": ("Or the lowest price", "low"),
        "high": ("and the highest", "high"),
        "cost": ("and the cost", "cost"),
    },
}
_NAMES_A_DAY = re.compile(r"(?i)(?<![a-z])(date|day|week)(?![a-z])")  # as in "Report date"
_LAYOUT = ("sheet", "separator", "encoding")


class Review(NamedTuple):
    form: Form  # with the columns that were guessed
    headings: list[str]
    account: Sequence[str] = ()  # sentences
    warnings: Sequence[str] = ()
    error: str = ""
    is_stored: bool = False
    losses: Sequence[str] = ()  # what it would take away or revalue, which needs a tick
    code: str = ""  # that the tick sends

    def digest(self) -> str:
        """Return a hash of what the page shows, to tell whether storing would still do just that."""
        return hashlib.sha256(ascii([*self.account, self.code]).encode()).hexdigest()


def keep(settings: Settings, name: str, file: IO[bytes]) -> str:
    """Save an uploaded file in a scratch folder, and return the upload's id."""
    settings.ensure_scratch()
    folder = Path(settings.scratch, "uploads", secrets.token_hex(16))
    folder.mkdir(parents=True)
    with (folder / re.sub(r"[^\w .-]|^\.|^$", "_", name[-60:])).open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return folder.name


def discard(settings: Settings, upload: str) -> None:
    shutil.rmtree(Path(settings.scratch, "uploads", upload), ignore_errors=True)


def path_of(settings: Settings, upload: str) -> Path:
    folder = Path(settings.scratch, "uploads", upload)
    if not re.fullmatch("[0-9a-f]{32}", upload) or not (path := next(folder.glob("*"), None)):
        raise InputError("that file has been stored already, or has waited for over an hour; upload it again")
    return path


def undo(settings: Settings, user: str, number: int) -> None:
    study_of(settings).acting_as(user).undo(number)


def review(settings: Settings, user: str, form: Form) -> Review:
    """Return what storing a sheet would do. Store it if the form says so, and the user was shown just that."""
    from slopewise.reading.sources import headings_in

    study = study_of(settings).acting_as(user)
    path = path_of(settings, form["upload"])
    known = _known_columns(study)
    headings: list[str] = []

    def without_folder(message: object) -> str:
        return str(message).replace(f"{path.parent}/", "")

    with warnings.catch_warnings(record=True) as caught:
        try:
            warnings.simplefilter("ignore")
            try:
                headings = headings_in(path, **{name: form[name] or None for name in _LAYOUT})
            except InputError:
                if not form["episode"]:  # else reading the named columns gives a better cause
                    raise
            if not form["episode"]:
                form = _guessed(study, settings, form, headings, known)
            warnings.simplefilter("always")
            spelt = Form(tuple((key, known.get((key, header_key(value)), value)) for key, value in form.fields))
            read: Callable[..., Review] = _results
            if form["kind"] != RESULTS:
                read = partial(_products, settings.schedule)
            found = _with_unread(read(study, path, spelt, dry_run=True), form, headings)
            if _is_agreed(form, found):
                caught.clear()
                found = _with_unread(read(study, path, spelt, dry_run=False), form, headings)._replace(is_stored=True)
                discard(settings, form["upload"])
        except InputError as error:
            return Review(form, headings, error=without_folder(error))
    messages = [*(without_folder(one.message) for one in caught), *found.warnings]
    return found._replace(warnings=list(dict.fromkeys(messages)))


def _is_agreed(form: Form, found: Review) -> bool:
    """Return whether the form asks to store, after this account was shown, and has any tick that it needs."""
    is_as_shown = form["checked"] in ("", form.digest()) and form["reviewed"] in ("", found.digest())
    return form["do"] == "store" and is_as_shown and found.code in ("", form["code"])


def _with_unread(found: Review, form: Form, headings: list[str]) -> Review:
    """Return the review with its form and headings, and a sentence on any columns that were not read."""
    used = {form[name] for name in COLUMNS[form["kind"]]} | {*form.every("features"), *form.every("metrics")}
    unread = [heading for heading in headings if heading not in used]
    account = list(found.account)
    if unread and not form["wide"]:
        noun = "columns" if len(unread) > 1 else "column"
        account.append(f"Not read: the {noun} {some(unread)}.")
    return found._replace(form=form, headings=headings, account=account)


def _known_columns(study: Study) -> dict[tuple[str, str], str]:
    """The study's features and metrics, by their kind and their key as a heading."""
    return {(kind, header_key(name)): name for kind, names in study.columns().items() for name in names}


def _guessed(
    study: Study, settings: Settings, form: Form, headings: list[str], known: Iterable[tuple[str, str]]
) -> Form:
    """Return the form with the columns that the sheet's headings suggest."""
    keyed = {header_key(heading): heading for heading in headings}
    fields = []
    for name, (_, usual) in COLUMNS[form["kind"]].items():
        words = usual.split()
        if name == "arm":
            words.insert(0, header_key(study.arm_name))
        fields += [(name, keyed[word]) for word in words if word in keyed][:1]
    if form["kind"] == RESULTS and all(name != "period" for name, _ in fields):
        fields += [("period", heading) for heading in headings if _NAMES_A_DAY.search(heading)][:1]
    kinds = ["features"]
    if form["kind"] == RESULTS:
        kinds.append("metrics")
    fields += [(kind, keyed[key]) for kind, key in known if key in keyed and kind in kinds]
    if form["kind"] == PRODUCTS:
        fields.append(("batch", settings.schedule.period(time.time())))
    return Form((*(field for field in form.fields if field[1]), *fields))


def _columns(form: Form, *needed: str) -> dict[str, Any]:
    """Return the reader's options that the form gives. The `needed` columns must have been chosen."""
    for name in needed:
        if not form[name]:
            raise InputError(f"choose the column for {COLUMNS[form['kind']][name][0]!r}")
    given = {name: form[name] for name in (*COLUMNS[form["kind"]], *_LAYOUT, "decimal", "totals") if form[name]}
    return given | {"features": form.every("features"), "wide": bool(form["wide"])}


def _results(study: Study, path: Path, form: Form, dry_run: bool) -> Review:
    """Import a sheet of results, and return the account of it."""
    from slopewise.reading.assembly import placed_apart
    from slopewise.reading.logs import read_history

    needed = ["episode"]
    if not form["wide"]:
        outcome = "rate" if form["rate"] else "reward"
        needed += ["arm", outcome]
    given = _columns(form, *needed)
    given |= {name: form[name] == "yes" for name in ("dayfirst", "cumulative", "percent", "randomised") if form[name]}
    given |= {"metrics": form.every("metrics"), "missing": form["missing"] or "error", "labels": study.has_labels}
    history = placed_apart(read_history(path, family=study.space.family, variance=study.space.variance, **given))
    options = {name: True for name in ("replace", "stale", "extra", "add_arms", "distinct") if form[name]}
    confirm = None if dry_run else form["code"]
    account = study.import_history(history, batch=form["batch"] or None, confirm=confirm, dry_run=dry_run, **options)
    read = f"{counted(history.lengths.sum(), 'trial')} in {counted(len(history), 'test')}"
    if days := sorted({period.key for past in history.pasts for period in past.log if is_date(period.key)}):
        if len(days) > 1:
            read += f", from {days[0]} to {days[-1]}"
        else:
            read += f", on {days[0]}"
        if is_ahead(days[-1]):
            warn(f"{days[-1]} has not come yet; check the file's dates")
    lines = [account.text(), f"The file has {read}; the study {gain_in_words(account, dry_run)}."]
    if given["metrics"]:
        lines.append(f"Any new figures for {some(given['metrics'])} are taken too.")
    lines += account.details()
    losses = first_lines([*account.losses, *account.revalued])
    notices = [notice for notice in account.notices if not account.code or account.code not in notice]
    return Review(form, [], lines, notices, losses=losses, code=account.code)


def _read_products(study: Study, path: Path, form: Form) -> "dict[AnyName, Product]":
    """Return a sheet's products by name, read from the columns that the form gives."""
    from slopewise.reading.catalogue import Ladder, read_catalogue

    needed = ["episode"]
    if form["low"] or form["high"]:
        needed += ["low", "high"]
    given = _columns(form, *needed)
    ends = [given.pop(name, None) for name in ("low", "high", "cost")]
    steps = {}
    for option in ("rungs", "step", "ending"):
        value = form.number(option, f"`{option}`")
        if value is not None:
            steps[option] = value
    given["ladder"] = None
    if ends[0]:
        given["ladder"] = Ladder(*ends, **steps)  # type: ignore[arg-type]
    given["coords"] = [form["coords"]] if form["coords"] else []
    episode = given.pop("episode")
    trials = given.pop("trials", FEWEST_TRIALS)
    return read_catalogue(path, [episode], trials, labels=study.has_labels, **given)


def _products(schedule: Schedule, study: Study, path: Path, form: Form, dry_run: bool) -> Review:
    """Plan the tests in a sheet of products, and return the account of it."""
    from slopewise.serve.console.safeguards import safeguard

    products = _read_products(study, path, form)
    described = study.settings_for(products, distinct=bool(form["distinct"]), add_arms=bool(form["add_arms"]))
    described = {name: settings for name, settings in described.items() if settings}  # a closed test has none
    for settings in described.values():
        settings["confirm"] = form["confirm"].split()
        settings["switchback"] = {"yes": True, "no": False}.get(form["switchback"])
    closed = len(products) - len(described)
    revisions = dict(zip(described, study.revisions(described), strict=True))
    # A paused test needs no visitors, since it has no split.
    unvisited = [name for name, own in revisions.items() if not products[name].trials and not own.settings["paused"]]
    for name in unvisited:
        del described[name], revisions[name]
    typed = {name: form.share(name, f"`{name}`") for name in ("holdout", "min_share", "max_loss")}
    safeguards = safeguard(study, schedule, described, **typed)
    sizes = {name: products[name].trials for name in described}
    splits = study.plan(sizes, describe=described, batch=form["batch"] or None, dry_run=dry_run, **safeguards)
    trials = sum(sum(split.values()) for split in splits.values())
    verb = "would share" if dry_run else "shares"
    plan = f"The plan for {form['batch'] or 'now'} {verb} out {counted(trials, 'trial')}."
    return Review(form, [], _account_of_products(list(revisions.values()), closed, unvisited, plan))


def _account_of_products(revisions: list[Revision], closed: int, unvisited: list[AnyName], plan: str) -> list[str]:
    """Return the sentences on a sheet of products. `revisions` are of those that are not closed or unvisited."""
    fresh = [revision.episode for revision in revisions if revision.is_new]
    changes = [
        f"{text_of(own.episode)}: {'. '.join(own.changes)}." for own in revisions if own.changes and not own.is_new
    ]
    unchanged = len(revisions) - len(fresh) - len(changes)
    fates = f"{len(fresh):,} new, {unchanged:,} already there, {len(changes):,} changed"
    if closed:
        fates += f", {closed:,} left out (closed)"
    if unvisited:
        fates += f", {len(unvisited):,} left out (no visitors expected)"
    lines = [f"Of {counted(len(revisions) + closed + len(unvisited), 'product')}: {fates}.", plan]
    if unvisited:
        lines.append(f"Left out, as no visitors are expected: {some(unvisited, MOST_CHANGES)}.")
    if fresh:
        lines.append(f"New to the study: {some(fresh)}.")
    lines += changes[:MOST_CHANGES]
    if len(changes) > MOST_CHANGES:
        lines.append(f"{len(changes) - MOST_CHANGES:,} more are changed.")
    return lines
