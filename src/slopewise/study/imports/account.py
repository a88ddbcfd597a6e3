"""What an import did, row by row."""

from collections.abc import Mapping
from types import MappingProxyType

from slopewise.model.wording import counted


class Account(int):
    """What an import did. As a number it is the trials that the study gained.

    Attributes:
        new, already, corrected: how many rows were stored, were there already, and changed what was there.
        left_out: how many rows were not stored, by reason.
        emptied: how many stored rows `replace` took away because the file has none for them.
        ordinary: how many of the file's trials are taken as ordinary sales, which are only a hint.
        reward: by how much the sum of the rewards changed.
    """

    new = already = corrected = emptied = ordinary = 0
    reward = 0.0
    left_out: Mapping[str, int] = MappingProxyType({})

    @property
    def rows(self) -> int:
        """How many were read."""
        return self.new + self.already + self.corrected + sum(self.left_out.values())

    def text(self) -> str:
        """Return the account in a sentence or three."""
        parts = [f"{self.new:,} new", f"{self.already:,} already there", f"{self.corrected:,} corrected"]
        parts += [f"{count:,} left out ({reason})" for reason, count in self.left_out.items()]
        sentences = [f"Of {counted(self.rows, 'row')}: {', '.join(parts)}."]
        if self.emptied:
            sentences.append(f"It empties {counted(self.emptied, 'stored row')} that the file lacks.")
        if self.corrected:
            sentences.append(f"Rewards change by {self.reward:+,.10g} in all.")
        if self.ordinary:
            sentences.append(
                f"It takes {counted(self.ordinary, 'trial')} as ordinary sales, not randomised: they are a hint, and "
                "count in no verdict, lift or gain."
            )
        return " ".join(sentences)
