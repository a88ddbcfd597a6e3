"""What an import did, row by row."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from slopewise.model.errors import some
from slopewise.model.names import AnyName
from slopewise.model.wording import counted

MOST_LINES = 10  # of one kind, in a message


class Account(int):
    """What an import did. As a number it is the trials that the study gained.

    `print(account)` shows only that number; `text()` says in words what became of the rows.

    Attributes:
        id: for `Study.undo`; None if nothing changed, or in a dry run.
        new, already, corrected: how many rows were stored, were there already, and changed what was there.
        left_out: how many rows were not stored, by reason.
        emptied: how many stored rows `replace` took away because the file has none for them.
        ordinary: how many of the file's trials are taken as ordinary sales, which are only a hint.
        reward: by how much the sum of the rewards changed.
        new_episodes: the names of those that it created.
        changes: a line for each episode whose arms, payoffs, features or other settings it changed, and one for
            the arms that it offers again after an undo.
        losses: a line for each row of which it takes much away. Without `confirm`, that is refused.
        revalued: a line for each past payoff that it changes. Without `confirm`, those stay as they were.
        code: what `confirm` takes for these very losses and payoffs; empty if there are none.
        is_confirmed: whether that was given.
        notices: what needs a person, such as alarms, or periods that match no plan.
    """

    id: int | None = None
    new = already = corrected = emptied = ordinary = 0
    reward = 0.0
    left_out: Mapping[str, int] = MappingProxyType({})
    new_episodes: Sequence[AnyName] = ()
    changes: Sequence[str] = ()
    losses: Sequence[str] = ()
    revalued: Sequence[str] = ()
    code = ""
    is_confirmed = False
    notices: Sequence[str] = ()

    @property
    def rows(self) -> int:
        """The number of rows that were read."""
        return self.new + self.already + self.corrected + sum(self.left_out.values())

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes and `rows` as a dict, with the trials gained under "gained"."""
        counts = "rows", "new", "already", "corrected", "left_out", "emptied", "ordinary", "reward"
        others = "id", "new_episodes", "changes", "losses", "revalued", "code", "is_confirmed", "notices"
        return {"gained": int(self)} | {name: getattr(self, name) for name in counts + others}

    def text(self) -> str:
        """Return what became of the rows, in a sentence or three."""
        parts = [f"{self.new:,} new", f"{self.already:,} already there", f"{self.corrected:,} corrected"]
        parts += [f"{count:,} left out ({reason})" for reason, count in self.left_out.items()]
        sentences = [f"Of {counted(self.rows, 'row')}: {', '.join(parts)}."]
        if self.emptied:
            sentences.append(f"It empties {counted(self.emptied, 'stored row')} that the file lacks.")
        if self.corrected:
            sentences.append(f"Rewards change by {self.reward:+,.10g} in all.")
        if self.revalued and self.is_confirmed:
            sentences.append(f"It changes {counted(len(self.revalued), 'past payoff')}.")
        if self.ordinary:
            sentences.append(
                f"It takes {counted(self.ordinary, 'trial')} as ordinary sales, not randomised: they are a hint, and "
                "count in no verdict, lift or gain."
            )
        return " ".join(sentences)

    def details(self) -> list[str]:
        """Return a line for each other change, the first few of each kind. The `notices` are not among them."""
        lines = []
        if self.new_episodes:
            lines.append(f"New to the study: {some(self.new_episodes)}.")
        lines += first_lines(self.changes)
        if self.is_confirmed:
            lines += first_lines([*self.losses, *self.revalued])
        return lines


def gain_in_words(gained: int, dry_run: bool) -> str:
    """Return what an import did to the study's trials, such as "gained 1,200" or "would lose 30"."""
    if gained < 0:
        verb = "would lose" if dry_run else "lost"
    else:
        verb = "would gain" if dry_run else "gained"
    return f"{verb} {abs(gained):,}"


def first_lines(lines: Sequence[str]) -> list[str]:
    if len(lines) <= MOST_LINES:
        return list(lines)
    return [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES:,} more"]
