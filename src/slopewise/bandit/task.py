"""What a Bandit's present episode was given, and the chooser that plays it."""

from typing import NamedTuple

from slopewise.compiled.types import Floats
from slopewise.episode.chooser import Chooser
from slopewise.episode.search import chooser_class
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Terms
from slopewise.links.following import Follower, Watch
from slopewise.model.arms import Arms, playable
from slopewise.model.payoffs import paid
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.transfer.placing import placed


class Task(NamedTuple):
    arms: Arms
    payoff: Floats | None  # in place of the arms' own
    terms: Terms


def chooser_for(
    task: Task, policy: Policy, transfer: Transfer, state: EpisodeState, seed: int, watch: Watch | None
) -> Chooser:
    kind = chooser_class(task.arms, policy, task.terms)
    given = paid(task.arms, task.payoff), policy, placed(transfer, task.arms, task.terms.features), state, seed
    if watch is None:
        return kind(*given, terms=task.terms)
    playable(task.arms)
    return Follower(*given, task.terms, watch)
