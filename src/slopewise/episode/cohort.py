"""Many episodes of one study, asked together."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explaining import explain_all
from slopewise.episode.explanation import Explanation
from slopewise.episode.keeping import arms_to_keep
from slopewise.episode.panel import Panel, alike, panel_of
from slopewise.episode.safeguards import Unsplittable
from slopewise.episode.search import Search
from slopewise.episode.splitting import split_all
from slopewise.model.errors import InputError

T = TypeVar("T")
Progress = Callable[[float], object] | None  # is given the share done


class Cohort:
    """Many episodes that are split or explained in one call.

    Those of one shape share a panel, and so one belief. A search has a model of its own, and is asked alone.
    Each episode's answer is the one that it would give alone. Answers come in the order of the episodes.
    """

    def __init__(self, episodes: Sequence[Chooser]) -> None:
        self.episodes = episodes

    def split(self, sizes: Sequence[int], request: Request, progress: Progress = None) -> list[Decision]:
        """Return each one's split of so many trials.

        Raises:
            Unsplittable: with the episode that the request does not suit.
        """

        def together(places: list[int], members: list[Chooser], panel: Panel) -> list[Decision]:
            return split_all(members, panel, np.array([sizes[place] for place in places], np.int64), request)

        def alone(place: int, search: Search) -> Decision:
            try:
                return search.split(sizes[place], request, None)
            except InputError as error:
                raise Unsplittable([(search, str(error))]) from None

        return self._ask(together, alone, progress)

    def explain(self, progress: Progress = None) -> list[Explanation]:
        """Return each one's explanation of its latest decision."""

        def together(places: list[int], members: list[Chooser], panel: Panel) -> list[Explanation]:
            decisions = [member.state.latest for member in members]
            among = np.array([member.among_as_decided(None, member.state.latest) for member in members])
            return explain_all(members, panel, among, decisions)

        return self._ask(together, lambda _, search: search.explain(), progress)

    def to_keep(self, allowed: Sequence[Bools | None] | None = None) -> list[int]:
        """Return the arm that each one's visitors should get if it ended now, among its `allowed` if given."""
        masks = allowed or [None] * len(self.episodes)

        def together(places: list[int], members: list[Chooser], panel: Panel) -> list[int]:
            pairs = zip(members, places, strict=True)
            among = np.array([member.among_as_decided(masks[place], member.state.latest) for member, place in pairs])
            return arms_to_keep(members, panel, among)

        return self._ask(together, lambda place, search: search.to_keep(masks[place]), None)

    def _panels(self) -> Iterator[tuple[list[int], list[Chooser], Panel]]:
        """Yield the episodes that share each panel. A panel is large, so none is kept."""
        compared = [place for place, episode in enumerate(self.episodes) if not isinstance(episode, Search)]
        for rows in alike([self.episodes[place] for place in compared]):
            places = [compared[row] for row in rows]
            members = [self.episodes[place] for place in places]
            yield places, members, panel_of(members)

    def _ask(
        self,
        together: Callable[[list[int], list[Chooser], Panel], list[T]],
        alone: Callable[[int, Search], T],
        progress: Progress,
    ) -> list[T]:
        answers: dict[int, T] = {}
        for places, members, panel in self._panels():
            answers.update(zip(places, together(places, members, panel), strict=True))
            if progress:
                progress(len(answers) / len(self.episodes))
        for place, episode in enumerate(self.episodes):
            if isinstance(episode, Search):
                answers[place] = alone(place, episode)
                if progress:
                    progress(len(answers) / len(self.episodes))
        return [answers[place] for place in range(len(self.episodes))]
