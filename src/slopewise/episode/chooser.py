"""One episode that is played step by step: records in, and single choices, splits and explanations out."""

import math

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.episode.contradiction import contradictions, running_contradiction
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explaining import explain_all
from slopewise.episode.explanation import Explanation
from slopewise.episode.holding import Holder
from slopewise.episode.keeping import arms_to_keep, best_of
from slopewise.episode.safeguards import breaking_of
from slopewise.episode.splitting import split_all
from slopewise.model import checks
from slopewise.model.transfer import Mixture

SURPRISING_MISFIT = 3.0  # nats of misfit that call for a new fit at once: less adapts sooner, and fits more often


class Chooser(Holder):
    """One episode's splits and explanations. It uses the code that a `Cohort` does, with a panel of one episode."""

    def split(self, n: int, request: Request, allowed: Bools | None) -> Decision:
        """Return a split of `n` trials. Nothing is pending until it is passed to `state.expect`."""
        sizes = np.array([checks.whole(n, "n")])
        (decision,) = split_all([self], self.panel(), sizes, request, allowed)
        self.end_hold_for_split()
        return decision

    def best(self, allowed: Bools | None = None) -> int:
        """Return the arm of best estimated value."""
        panel = self.panel()
        return int(best_of([self], panel, self.among(allowed)[None], breaking_of([self]))[0])

    def to_keep(self, allowed: Bools | None = None) -> int:
        """Return the arm that visitors should get if the episode ended now."""
        among = self.among_as_decided(allowed, self.current_state().latest)
        return arms_to_keep([self], self.panel(), among[None])[0]

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        """Explain `decision`, by default the latest, and among the arms that it was allowed."""
        latest = self.current_state().latest
        decision = decision or latest
        return explain_all([self], self.panel(), self.among_as_decided(allowed, decision)[None], [decision])[0]

    def is_surprising(self) -> bool:
        """Return whether the transfer failed this episode so badly that it should be learned again at once."""
        return Mixture in self.transfer.parts and bool(self.panel().belief.misfit[0] > SURPRISING_MISFIT)

    def new_contradiction(self, now: bool = False) -> str | None:
        """Return a sentence on how the counts conflict with the transfer, at most once an episode; or None.

        The counts are checked each time that the trials have doubled, or at once with `now`.
        """
        state = self.state
        if (self.recorded < state.next_check and not now) or state.next_check == math.inf or self.fades:
            return None
        misfit = None
        if not (now or self.by_period):
            misfit = self.player.running_misfit()
        if misfit is None:
            (conflict,) = contradictions(self.panel(), self.policy)
        else:  # a belief would take as long as thousands of single choices
            conflict = running_contradiction(self.player, misfit)
        if conflict:
            state.next_check = math.inf
        else:
            state.next_check = max(2 * self.recorded, state.next_check)
        return conflict
