"""Many links at once, in flat arrays."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.jit import ENTRIES, unchecked
from slopewise.compiled.threads import thread_count
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.arrays import as_array, indices, mask_rows, numbers, only, readings
from slopewise.links.budget import WRITTEN_OFF, fresh_budget
from slopewise.links.following import LARGEST
from slopewise.links.hints import WIDTH, no_hints
from slopewise.links.learning import Chain
from slopewise.links.light import rates_of
from slopewise.links.network import (
    Closed,
    Network,
    choose_limited_links,
    choose_link,
    choose_links,
    counts_in,
    first_impossible,
    fresh_links,
    record_calmly,
    record_limited_links,
    record_link,
    record_links,
)
from slopewise.links.snapshot import SavedFleet, read_fleet, write_fleet
from slopewise.links.tracking import fresh_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past
from slopewise.model.periods import PeriodLog
from slopewise.model.placing import matched
from slopewise.model.transfer import Transfer
from slopewise.model.wording import counted
from slopewise.transfer.memory import Memory

T = TypeVar("T")
NAN = float("nan")
MOST_RETRIES = 64
SHARED_EPISODES = 256  # that the common prior is fitted to: more are steadier, and follow the fleet more slowly
LINKS_PER_THREAD = 32_768  # fewer are done sooner than a thread wakes


class Fleet:
    """`size` links over the same arms, each choosing its own rate. Rewards lie in [0, 1].

    Args:
        history: past episodes, from which every link starts warm.
        detect_changes: forget as fast as each link's channel moves, and start its episode over when it jumps.
        share: learn a common prior from the links' finished episodes.
        max_failure: the share of its trials that a link may lose. It then gets the most throughput within that.

    Links are numbered from 0, and arms go by position. One seed gives one result whatever the
    number of threads. Call a Fleet from one thread at a time.

    >>> fleet = Fleet(Arms([6, 12], payoff=[6, 12]), 3, seed=0)
    >>> picks = fleet.choose([0, 1, 2])
    >>> fleet.record([0, 1, 2], picks, [8, 3, 0], trials=8)
    """

    def __init__(
        self,
        arms: Arms,
        size: int,
        *,
        history: History | None = None,
        seed: int | None = None,
        detect_changes: bool = True,
        share: bool = True,
        max_failure: float | None = None,
    ) -> None:
        self._arms = checked_arms(arms)
        size = checks.whole(size, "size", 1)
        count = len(arms)
        if arms.payoff.min() < 0:
            raise InputError(f"a Fleet's payoffs are rates, which cannot be negative: {arms.payoff.min():g}")
        self._detect = checks.one_of(detect_changes, "detect_changes", (True, False))
        self._share = checks.one_of(share, "share", (True, False))
        words: Any = checks.seed_sequence(seed).generate_state(size, np.uint64)
        self._links = fresh_links(words, count)
        self._tracks = fresh_tracks(size, count)
        self._hints = no_hints(count)
        self._size = size
        self._count = count
        self._closed: list[Closed] = []
        self._picks = list(np.arange(count)[:, None])
        self._ended = np.zeros((3, count))
        self._remember(matched(history, arms, listed_only=True), None)
        self._budget = None if max_failure is None else fresh_budget(self._network.rates, size, max_failure)
        self._has_warned = False
        self._direct = size if max_failure is None else 0  # the links under this can be called for one at a time

    def __len__(self) -> int:
        return len(self._links.held)

    def __repr__(self) -> str:
        return f"<Fleet of {len(self):,} links over {len(self._arms)} arms>"

    @property
    def arms(self) -> Arms:
        return self._arms

    @property
    def changes(self) -> Ints:
        """`(size,)` how many changes each link has detected since it was last reset."""
        return self._links.changes.copy()

    @property
    def max_failure(self) -> float | None:
        return None if self._budget is None else self._budget.limit

    @property
    def over_limit(self) -> Bools:
        """`(size,)` the links that lose more than `max_failure` even at their safest rate, which they now keep to."""
        return np.zeros(self._size, np.bool_) if self._budget is None else self._budget.accounts[:, WRITTEN_OFF] > 0

    def choose(
        self,
        ids: ArrayLike,
        allowed: ArrayLike | None = None,
        *,
        now: ArrayLike | None = None,
        hints: ArrayLike | None = None,
    ) -> Ints:
        """The position of an arm for each id.

        Args:
            allowed: booleans, `(K,)` or `(len(ids), K)`.
            now: seconds on any steady clock, one number or one per id. A link that has been idle grows unsure.
            hints: a reading per id, such as its last acknowledgement's SNR, on any scale; NaN for none.
        """
        given: Any = ids
        link = given[0] if type(given) is list and len(given) == 1 and type(given[0]) is int else only(ids)
        if type(link) is int and 0 <= link < self._direct and allowed is None:  # as a simulator calls
            if now is None and hints is None and (links := self._links).hold.item(link) > 0:
                return self._picks[links.held.item(link)].copy()  # type: ignore[no-any-return]
            time = NAN if now is None else only(now)
            hint = NAN if hints is None else only(hints)
            if (now is None or abs(time) < LARGEST) and (hints is None or (abs(hint) < LARGEST and self._maximises)):
                arm = ENTRIES[choose_link](self._network, link, float(time) if self._detect else NAN, float(hint))
                return self._picks[arm].copy()  # type: ignore[no-any-return]
        return self.chain(ids, 1, allowed, now=now, hints=hints)[:, 0]

    def chain(
        self,
        ids: ArrayLike,
        length: int,
        allowed: ArrayLike | None = None,
        *,
        now: ArrayLike | None = None,
        hints: ArrayLike | None = None,
    ) -> Ints:
        """`(len(ids), length)` positions: what `choose` gives, and then the rates to retry at.

        With a trend each pays less than the one before; in a chain of three or more the last is the surest.
        """
        links = indices(ids, "ids", self._size)
        mask = self._network.everything if allowed is None else mask_rows(allowed, links, self._count)
        times = self._times(now, len(links))
        heard = readings(hints, "hints", len(links), gaps=True)
        picks = np.empty((len(links), checks.whole(length, "length", 1, MOST_RETRIES)), np.int64)
        if len(heard) and not self._maximises:
            raise InputError("hints are for arms whose goal is 'max'")
        choose = unchecked(choose_links if self._budget is None else choose_limited_links)

        def work(thread: int, low: int, high: int) -> None:
            network = self._network
            if thread:
                network = network._replace(rates=network.rates._replace(scratch=np.empty_like(network.rates.scratch)))
            choose(network, self._budget, links, mask, allowed is not None, times, heard, picks, low, high)

        is_serial = len(heard) or self._budget is not None  # links then share what they learn, or their scratch
        _spread(work, links, 1 if is_serial else _threads_for(links))
        return picks

    def record(
        self,
        ids: ArrayLike,
        picks: ArrayLike,
        rewards: ArrayLike,
        trials: ArrayLike = 1,
        *,
        now: ArrayLike | None = None,
    ) -> None:
        """Report `rewards` out of `trials` on each link's pick. A link may come more than once.

        The trials of one record may fail together. For a chain, give `picks`, `rewards` and `trials` its shape,
        with 0 trials for a rate that was not reached.
        """
        given: Any = ids
        link = given[0] if type(given) is list and len(given) == 1 and type(given[0]) is int else only(ids)
        if type(link) is int and 0 <= link < self._direct:
            arm = only(picks)
            won = only(rewards)
            sent = trials if type(trials) is int else only(trials)
            fits = type(arm) is int and 0 <= arm < self._count and type(sent) is int and 0 <= won <= sent
            if fits and sent == 1 and now is None and self._detect and self._tracks.left.item(link) <= 0:
                cells, unforgotten, held, hold, _, _, unprobed, pending = self._links
                if ENTRIES[record_calmly](cells, unforgotten, held, hold, unprobed, pending, link, arm, float(won)):
                    return
            time = NAN if now is None else only(now)
            if fits and 0 < sent < 2**53 and (now is None or abs(time) < LARGEST):
                entry = ENTRIES[record_link]
                time = float(time) if self._detect else NAN
                if entry(self._network, link, arm, float(sent), float(won), time, self._ended) and self._share:
                    self._learn(self._ended[None])
                return
        links = indices(ids, "ids", self._size)
        times = self._times(now, len(links))
        if (chains := as_array(picks, "picks")).ndim == 2:
            if not as_array(rewards, "rewards").shape == as_array(trials, "trials").shape == chains.shape:
                raise InputError(f"for a chain, rewards and trials need its shape, {chains.shape}: each rate's own")
            links = links.repeat(chains.shape[1])
            times = times.repeat(chains.shape[1] if len(times) > 1 else 1)
            chains = chains.ravel()
            rewards = np.ravel(rewards)
            trials = np.ravel(trials)
        self._record(links, indices(chains, "picks", self._count), numbers(rewards, "rewards"), trials, times)

    def _record(self, links: Ints, arms: Ints, won: Floats, trials: ArrayLike, times: Floats) -> None:
        sent = numbers(trials, "trials")
        for what, values in (("picks", arms), ("rewards", won), ("trials", sent if np.ndim(trials) else won)):
            if len(values) != len(links):
                raise InputError(f"there are {len(links)} ids but {len(values)} {what}")
        if (place := first_impossible(won, sent)) >= 0:
            count = checks.whole(sent[place % len(sent)], f"trials[{place}]")
            checks.number(won[place], f"rewards[{place}], out of {counted(count, 'trial')},", 0, count)
        threads = 1 if self._hints.scale[WIDTH] or self._budget is not None else _threads_for(links)
        while len(self._closed) < threads:
            self._closed.append(
                Closed(np.zeros((SHARED_EPISODES, 3, self._count)), np.zeros(SHARED_EPISODES, np.int64))
            )

        def work(thread: int, low: int, high: int) -> int:
            return unchecked(record_links if self._budget is None else record_limited_links)(
                self._network, self._budget, links, arms, won, sent, times, self._closed[thread], low, high
            )

        closed = _spread(work, links, threads)
        if self._share and any(closed):
            parts = [(ring.counts[:n], ring.places[:n]) for ring, n in zip(self._closed, closed, strict=False)]
            counts, places = map(np.concatenate, zip(*parts, strict=True))
            self._learn(counts[places.argsort()])
        if self._budget is not None and not self._has_warned and self._budget.accounts[links, WRITTEN_OFF].any():
            self._warn_once(self._budget.limit)

    def _warn_once(self, limit: float) -> None:
        self._has_warned = True
        link = self.over_limit.argmax()
        cause = f"no rate keeps link {link} within a max_failure of {limit:g}, so it uses its safest"
        warnings.warn(f"{cause}. `over_limit` shows such links; this is said only once", stacklevel=4)

    def reset(self, ids: ArrayLike) -> None:
        """End these links' episodes. What they saw is shared, and they start again from the common prior."""
        chosen = np.unique(indices(ids, "ids", self._size))
        links = self._links
        finished = counts_in(links.cells[chosen[links.cells[chosen, :, 0].any(axis=1)][-SHARED_EPISODES:]])
        for values in (links.cells, links.unforgotten, links.hold, links.changes, links.unprobed, links.pending):
            values[chosen] = 0
        tracks = self._tracks
        tracks.left[chosen], tracks.recent[chosen], tracks.state[chosen] = fresh_tracks(1, self._count)
        for values in () if self._budget is None else (*self._budget.margins, self._budget.accounts):
            values[chosen] = 0
        if self._share:
            self._learn(finished)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all state, the random state too. If this fails, a file already at `path` stays whole."""
        write_fleet(
            path,
            SavedFleet(
                self._arms,
                self._detect,
                self._share,
                self._links,
                self._tracks,
                self._hints,
                self._memory,
                self._budget,
            ),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fleet":
        """The fleet that was saved at `path`. It goes on exactly as that one would have."""
        saved = read_fleet(path)
        fleet = cls(saved.arms, len(saved.links.held), detect_changes=saved.detect_changes, share=saved.share)
        fleet._resume(saved)
        return fleet

    def _resume(self, saved: SavedFleet) -> None:
        self._links = saved.links
        self._tracks = saved.tracks
        self._hints = saved.hints
        kept = saved.memory
        self._remember(kept.history(), kept.transfer)
        self._memory.finished = kept.finished
        self._memory.unlearned = kept.unlearned
        self._budget, self._direct = saved.budget, self._size if saved.budget is None else 0

    def _remember(self, past: History, transfer: Transfer | None) -> None:
        source = Chain()
        everything = np.ones((1, self._count), np.bool_)
        self._memory = Memory(past, source, transfer, SHARED_EPISODES, max(SHARED_EPISODES, self._size // 2))
        rates = rates_of(self._arms, self._memory.transfer)
        self._maximises = self._arms.goal == "max"
        self._network = Network(rates, self._links, self._tracks, self._hints, everything, bool(self._detect))

    def _learn(self, episodes: Floats) -> None:
        before = self._memory.transfer
        self._memory.add([Past(self._arms, counts.copy(), PeriodLog()) for counts in episodes[-SHARED_EPISODES:]])
        if self._memory.transfer is not before:
            self._network = self._network._replace(rates=rates_of(self._arms, self._memory.transfer))

    def _times(self, now: ArrayLike | None, count: int) -> Floats:
        return readings(now, "now", count)[: None if self._detect else 0]


def _threads_for(links: Ints) -> int:
    return 1 if len(links) < 2 * LINKS_PER_THREAD else min(thread_count(), len(links) // LINKS_PER_THREAD)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), "slopewise")


def _spread(work: Callable[[int, int, int], T], links: Ints, threads: int) -> list[T]:
    """Give each thread a range of link numbers, so that no two touch one link."""
    if threads == 1:
        return [work(0, 0, 2**62)]
    low = int(links.min())
    span = int(np.ptp(links)) + 1
    first, *rest = enumerate(pairwise(low + span * thread // threads for thread in range(threads + 1)))
    futures = [_pool(os.getpid()).submit(work, thread, *ends) for thread, ends in rest]
    return [work(0, *first[1]), *(future.result() for future in futures)]
