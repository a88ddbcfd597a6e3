"""What the buttons on a test's page do."""

from collections.abc import Callable

from slopewise import Study
from slopewise.model.errors import InputError
from slopewise.serve.access import Refusal
from slopewise.serve.console.forms import Form
from slopewise.study import Change, episode_key, name_in


def version_of(changes: list[Change]) -> str:
    """Return what a page's forms carry, to show which of a test's changes was the latest when it was made."""
    if changes:
        return repr(changes[0].made)
    return "none"


def act(study: Study, key: str, form: Form) -> str | None:
    """Do what the form asks to a test. Returns the test's key afterwards, or None if it is gone.

    It runs in the one thread that writes, so that no other button comes between the check and the change.
    """
    action = form["do"]
    if key not in study:
        raise Refusal(409, "GENERAL", "the test has been deleted or renamed meanwhile, so nothing was changed")
    if action == "close" and study[key].closed:
        raise Refusal(409, "GENERAL", "the test has been closed meanwhile, so nothing was changed; see its page")
    latest = study.changes(key, most=1)
    if form["seen"] not in ("", version_of(latest)):
        change = ""
        if latest:
            change = f" ({latest[0].who}: {latest[0].what})"
        raise Refusal(409, "GENERAL", f"the test was changed meanwhile{change}, so nothing was done; reload its page")

    if action == "delete":
        if not form["sure"]:
            raise InputError("tick the box to delete the test")
        study.delete(key)
        return None
    if action == "rename":
        name = form.checked_name()
        study.rename(key, name)
        return episode_key(name)

    periods = list(map(name_in, form.every("period")))
    changes: dict[str, Callable[[], object]] = {
        "pause": lambda: study.describe({key: {"paused": True}}),
        "resume": lambda: study.describe({key: {"paused": False}}),
        "open": lambda: study.describe({key: {"open": True}}),
        "close": lambda: study[key].close(study[key].find(name_in(form["keep"]))),
        "leave out": lambda: study[key].leave_out(periods),
        "accept": lambda: study[key].accept(periods),
    }
    if action not in changes:
        raise InputError("the form does not say what to do")
    if action == "close" and not form["keep"]:
        raise InputError("choose the option to keep")
    changes[action]()
    return key
