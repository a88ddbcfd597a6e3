"""What a Bandit's present episode was given, and the core that plays it."""

from typing import NamedTuple

from slopewise.compiled.types import Floats
from slopewise.episode.core import EpisodeCore
from slopewise.episode.state import EpisodeState
from slopewise.links.following import FollowingCore, Watch
from slopewise.model.arms import Arms
from slopewise.model.features import Features
from slopewise.model.payoffs import paid
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.transfer.placing import placed


class Task(NamedTuple):
    arms: Arms
    payoff: Floats | None  # in place of the arms' own
    features: Features
    ranged: bool = False  # any point of the space may be tried, and `arms` are those considered so far


def core_for(
    task: Task, policy: Policy, transfer: Transfer, state: EpisodeState, word: int, watch: Watch | None
) -> EpisodeCore:
    given = paid(task.arms, task.payoff), policy, placed(transfer, task.arms, task.features), state, word
    return EpisodeCore(*given) if watch is None else FollowingCore(*given, watch)
