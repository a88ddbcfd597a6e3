"""Many links at once, in flat arrays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.jit import ENTRIES, unchecked
from slopewise.compiled.records import clear
from slopewise.compiled.threads import thread_count
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.arrays import as_array, first_impossible, indices, mask_rows, numbers, only, readings
from slopewise.links.budget import fresh_budget, is_limited, past_help
from slopewise.links.choosing import choose_link, choose_links
from slopewise.links.counts import TRIALS
from slopewise.links.following import LARGEST
from slopewise.links.learning import Chain
from slopewise.links.light import rates_of
from slopewise.links.network import Network, counts_in, fresh_links
from slopewise.links.recording import Closed, record_calmly, record_link, record_links
from slopewise.links.snapshot import SavedFleet, read_fleet, write_fleet
from slopewise.links.tracking import fresh_tracks, has_hints
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError, warn
from slopewise.model.history import History, Past
from slopewise.model.periods import PeriodLog
from slopewise.model.placing import matched
from slopewise.model.transfer import Transfer
from slopewise.model.wording import counted
from slopewise.transfer.memory import Memory

T = TypeVar("T")
NAN = float("nan")
MOST_RETRIES = 64  # the longest retry chain
SHARED_EPISODES = 256  # that the common prior is fitted to: more are steadier, and follow the fleet more slowly
LINKS_PER_THREAD = 32_768  # fewer are done sooner than a thread wakes


class Fleet:
    """A set of radio links over the same K arms (rates), each choosing its own. Rewards lie in [0, 1].

    Links are numbered from 0, and arms go by position. One seed gives one result whatever the
    number of threads. Call a Fleet from one thread at a time.

    Args:
        arms: the rates. Each one's payoff is its throughput when a packet arrives, and cannot be negative.
        size: the number of links, at least 1.
        history: past episodes, from which every link starts warm.
        seed: makes the choices repeatable. None takes a fresh one.
        detect_changes: forget as fast as each link's channel moves, and start its episode over when it jumps.
        share: learn a common prior from the links' finished episodes.
        max_failure: the share of its trials that a link may lose, strictly between 0 and 1. The link then gets
            the most throughput within that. It needs arms whose goal is "max".

    Raises:
        InputError: if an argument is out of range, or the history has another family of rewards than the arms.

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
        seeds: Any = checks.seed_sequence(seed).generate_state(size, np.uint64)
        self._links = fresh_links(seeds, count)
        self._tracks = fresh_tracks(arms, size, bool(self._detect))
        self._budget = fresh_budget(size, max_failure, arms.goal)
        self._size = size
        self._count = count
        self._closed: list[Closed] = []
        self._picks = list(np.arange(count)[:, None])
        self._ended = np.zeros((3, count))
        self._remember(matched(history, arms, listed_only=True), None)
        self._has_warned = False

    def __len__(self) -> int:
        """Return the number of links."""
        return len(self._links.held)

    def __repr__(self) -> str:
        return f"<Fleet of {len(self):,} links over {len(self._arms)} arms>"

    @property
    def arms(self) -> Arms:
        """The arms that all links share. A pick is a position among them."""
        return self._arms

    @property
    def changes(self) -> Ints:
        """The number of changes that each link has detected since it was last reset: a `(size,)` copy."""
        return self._links.changes.copy()

    @property
    def max_failure(self) -> float | None:
        """The share of its trials that a link may lose, or None if there is no limit."""
        return self._budget.limit if self._is_limited else None

    @property
    def over_limit(self) -> Bools:
        """A `(size,)` mask of the links that lose more than `max_failure` even at their safest rate.

        Such a link keeps to its safest rate until it recovers. Without a limit, all are False.
        """
        return past_help(self._budget, slice(None))

    def choose(
        self,
        ids: ArrayLike,
        allowed: ArrayLike | None = None,
        *,
        now: ArrayLike | None = None,
        hints: ArrayLike | None = None,
    ) -> Ints:
        """Return the arm that each link should send at next.

        Args:
            ids: the links' numbers, a flat array of integers from 0 to `size - 1`.
            allowed: booleans that mark the arms to choose among: `(K,)` for all ids, or `(len(ids), K)`.
            now: seconds on any steady clock, one number or one per id. A link that has been idle grows unsure.
                It has no effect without `detect_changes`.
            hints: a reading per id (or one for all), such as the last acknowledgement's SNR, on any scale.
                NaN stands for none.

        Returns:
            The arms' positions, `(len(ids),)` integers.

        Raises:
            InputError: if an argument has the wrong shape or is out of range, `allowed` leaves a link no arm,
                or there are hints and the arms' goal is not "max".
        """
        link = only(ids)
        if type(link) is int and 0 <= link < self._size and allowed is None:  # as a simulator calls
            links = self._links
            if now is None and hints is None and links.hold.item(link) > 0 and self._tracks.left.item(link) <= 0:
                return self._picks[links.held.item(link)].copy()  # type: ignore[no-any-return]
            time = NAN if now is None else only(now)
            hint = NAN if hints is None else only(hints)
            if (now is None or abs(time) < LARGEST) and (hints is None or (abs(hint) < LARGEST and self._maximises)):
                time = float(time) if self._detect else NAN
                arm = ENTRIES[choose_link](self._network, link, time, float(hint))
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
        """Return a retry chain for each link: the arm that `choose` gives, and then the arms to retry at.

        With a trend each pays less than the one before; in a chain of three or more the last is the surest.

        Args:
            ids: the links' numbers, a flat array of integers from 0 to `size - 1`.
            length: the number of arms in each chain, from 1 to 64.
            allowed: booleans that mark the arms to choose among: `(K,)` for all ids, or `(len(ids), K)`.
            now: seconds on any steady clock, one number or one per id. A link that has been idle grows unsure.
                It has no effect without `detect_changes`.
            hints: a reading per id (or one for all), such as the last acknowledgement's SNR, on any scale.
                NaN stands for none.

        Returns:
            The arms' positions, `(len(ids), length)` integers.

        Raises:
            InputError: if an argument has the wrong shape or is out of range, `allowed` leaves a link no arm,
                or there are hints and the arms' goal is not "max".
        """
        links = indices(ids, "ids", self._size)
        if allowed is None:
            mask = self._network.everything
        else:
            mask = mask_rows(allowed, links, self._count)
        times = self._times(now, len(links))
        hint_values = readings(hints, "hints", len(links), gaps=True)
        picks = np.empty((len(links), checks.whole(length, "length", 1, MOST_RETRIES)), np.int64)
        if len(hint_values) and not self._maximises:
            raise InputError("hints are for arms whose goal is 'max'")
        choose = unchecked(choose_links)

        def work(thread: int, low: int, high: int) -> None:
            network = self._network
            if thread:
                network = network._replace(rates=network.rates._replace(scratch=np.empty_like(network.rates.scratch)))
            choose(network, links, mask, allowed is not None, times, hint_values, picks, low, high)

        _run_in_threads(work, links, _threads_for(links))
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
        """Record the outcomes of links' picks: `rewards` out of `trials` on each.

        The trials of one record may fail together. For a chain, give `picks`, `rewards` and `trials` its shape,
        `(len(ids), length)`, with 0 trials for a rate that was not reached.

        Args:
            ids: the links' numbers, from 0 to `size - 1`. A link may come more than once.
            picks: the position of the arm that each one used, `(len(ids),)`.
            rewards: each one's total reward, such as the packets that arrived, from 0 to its trials; `(len(ids),)`.
            trials: the packets sent, as whole numbers: one for all ids, or one per id.
            now: seconds on the clock that `choose` is given, one number or one per id.

        Raises:
            InputError: if an argument has the wrong shape or is out of range. Nothing is then recorded.

        Warns:
            UserWarning: the first time that a link is found to exceed `max_failure` even at its safest rate.
        """
        if self._record_one(ids, picks, rewards, trials, now):
            return
        links = indices(ids, "ids", self._size)
        times = self._times(now, len(links))
        chains = as_array(picks, "picks")
        attempts = 1
        if chains.ndim == 2:
            attempts = chains.shape[1]
            if not as_array(rewards, "rewards").shape == as_array(trials, "trials").shape == chains.shape:
                raise InputError(f"for a chain, rewards and trials need its shape, {chains.shape}: each rate's own")
            links = links.repeat(attempts)
            if len(times) > 1:
                times = times.repeat(attempts)
            chains = chains.ravel()
            rewards = np.ravel(rewards)
            trials = np.ravel(trials)
        arms = indices(chains, "picks", self._count)
        self._record(links, arms, won=numbers(rewards, "rewards"), trials=trials, times=times, attempts=attempts)

    def _record_one(self, ids: Any, picks: Any, rewards: Any, trials: Any, now: Any) -> bool:
        """Take in one link's sound record without making arrays, as a simulator needs; for all else, return False."""
        link = only(ids)
        if type(link) is not int or not 0 <= link < self._size or self._is_limited:
            return False
        arm = only(picks)
        won = only(rewards)
        sent = trials if type(trials) is int else only(trials)
        if not (type(arm) is int and 0 <= arm < self._count and type(sent) is int and 0 <= won <= sent):
            return False
        if sent == 1 and now is None and self._detect and self._tracks.left.item(link) <= 0:
            cells, unforgotten, held, hold, _, _, pending = self._links
            unprobed = self._tracks.unprobed
            if ENTRIES[record_calmly](cells, unforgotten, held, hold, unprobed, pending, link, arm, float(won)):
                return True
        time = NAN if now is None else only(now)
        if not (0 < sent < 2**53 and (now is None or abs(time) < LARGEST)):
            return False
        time = float(time) if self._detect else NAN
        has_ended = ENTRIES[record_link](self._network, link, arm, float(sent), float(won), time, self._ended)
        if has_ended and self._share:
            self._learn(self._ended[None])
        return True

    def _record(self, links: Ints, arms: Ints, won: Floats, trials: ArrayLike, times: Floats, attempts: int) -> None:
        """Check a batch of records against each other, take them in, and learn from the episodes that they end."""
        sent = numbers(trials, "trials")
        one_per_id: list[tuple[str, Ints | Floats]] = [("picks", arms), ("rewards", won)]
        if np.ndim(trials):
            one_per_id.append(("trials", sent))
        for what, values in one_per_id:
            if len(values) != len(links):
                raise InputError(f"there are {len(links)} ids but {len(values)} {what}")
        if (place := first_impossible(won, sent)) >= 0:
            count = checks.whole(sent[place % len(sent)], f"trials[{place}]")
            checks.number(won[place], f"rewards[{place}], out of {counted(count, 'trial')},", 0, count)
        threads = self._threads_to_record(links)
        while len(self._closed) < threads:
            self._closed.append(
                Closed(np.zeros((SHARED_EPISODES, 3, self._count)), np.zeros(SHARED_EPISODES, np.int64))
            )

        def work(thread: int, low: int, high: int) -> int:
            return unchecked(record_links)(
                self._network, links, arms, won, sent, times, attempts, self._closed[thread], low, high
            )

        closed = _run_in_threads(work, links, threads)
        if self._share and any(closed):
            parts = [(ring.counts[:n], ring.places[:n]) for ring, n in zip(self._closed, closed, strict=False)]
            counts, places = map(np.concatenate, zip(*parts, strict=True))
            self._learn(counts[places.argsort()])
        if self._is_limited and not self._has_warned and past_help(self._budget, links).any():
            self._warn_once(self._budget.limit)

    def _threads_to_record(self, links: Ints) -> int:
        """Links that have had hints write to the line that they share, and so go one by one."""
        threads = _threads_for(links)
        if threads > 1 and has_hints(self._tracks):
            return 1
        return threads

    def _warn_once(self, limit: float) -> None:
        self._has_warned = True
        link = self.over_limit.argmax()
        cause = f"no rate keeps link {link} within a max_failure of {limit:g}, so it uses its safest"
        warn(f"{cause}. `over_limit` shows such links; this is said only once")

    def reset(self, ids: ArrayLike) -> None:
        """End these links' episodes, so that they start again from the common prior.

        With `share`, what they saw goes toward that prior.

        Args:
            ids: the links' numbers, a flat array of integers from 0 to `size - 1`.

        Raises:
            InputError: if an id is not a link's number.
        """
        chosen = np.unique(indices(ids, "ids", self._size))
        links = self._links
        has_trials = links.cells[chosen, :, TRIALS].any(axis=1)
        finished = counts_in(links.cells[chosen[has_trials][-SHARED_EPISODES:]])
        for values in (links.cells, links.unforgotten, links.hold, links.changes, links.pending):
            values[chosen] = 0
        self._tracks.left[chosen] = 0
        self._tracks.unprobed[chosen] = 0
        clear(self._tracks.state, chosen)
        clear(self._budget.accounts, chosen)
        if self._share:
            self._learn(finished)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot of all state, the random state too, for `Fleet.load`.

        Args:
            path: the file to write. If writing fails, a file that is already there stays whole.

        Raises:
            StorageError: if the file cannot be written.
        """
        write_fleet(
            path,
            SavedFleet(
                arms=self._arms,
                detect_changes=self._detect,
                share=self._share,
                links=self._links,
                tracks=self._tracks,
                memory=self._memory,
                budget=self._budget,
            ),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fleet":
        """Return the fleet that a snapshot holds.

        Args:
            path: a file that `Fleet.save` wrote.

        Returns:
            A fleet that goes on exactly as the saved one would have.

        Raises:
            StorageError: if the file cannot be read, is damaged, is not a fleet, or is from a newer slopewise.
        """
        saved = read_fleet(path)
        fleet = cls(saved.arms, len(saved.links.held), detect_changes=saved.detect_changes, share=saved.share)
        fleet._resume(saved)
        return fleet

    def _resume(self, saved: SavedFleet) -> None:
        self._links = saved.links
        self._tracks = saved.tracks
        self._budget = saved.budget
        kept = saved.memory
        self._remember(kept.history(), kept.transfer)
        self._memory.finished = kept.finished
        self._memory.unlearned = kept.unlearned

    def _remember(self, past: History, transfer: Transfer | None) -> None:
        """Start the memory of episodes from `past`, and build the network that the kernels are given."""
        source = Chain()
        everything = np.ones((1, self._count), np.bool_)
        self._memory = Memory(past, source, transfer, SHARED_EPISODES, max(SHARED_EPISODES, self._size // 2))
        rates = rates_of(self._arms, self._memory.transfer)
        self._is_limited = is_limited(self._budget)
        self._maximises = self._arms.goal == "max"
        self._network = Network(rates, self._links, self._tracks, self._budget, everything)

    def _learn(self, episodes: Floats) -> None:
        """Add finished episodes' `(n, 3, K)` counts to the memory, and adopt the prior if it is fitted anew."""
        before = self._memory.transfer
        self._memory.add([Past(self._arms, counts.copy(), PeriodLog()) for counts in episodes[-SHARED_EPISODES:]])
        if self._memory.transfer is not before:
            self._network = self._network._replace(rates=rates_of(self._arms, self._memory.transfer))

    def _times(self, now: ArrayLike | None, count: int) -> Floats:
        """Return the checked times, or none if changes are not detected."""
        times = readings(now, "now", count)
        return times if self._detect else times[:0]


def _threads_for(links: Ints) -> int:
    if len(links) < 2 * LINKS_PER_THREAD:
        return 1
    return min(thread_count(), len(links) // LINKS_PER_THREAD)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), "slopewise")


def _run_in_threads(work: Callable[[int, int, int], T], links: Ints, threads: int) -> list[T]:
    """Give each thread a range of link numbers, so that no two touch one link."""
    if threads == 1:
        return [work(0, 0, 2**62)]
    low = int(links.min())
    span = int(np.ptp(links)) + 1
    first, *rest = enumerate(pairwise(low + span * thread // threads for thread in range(threads + 1)))
    futures = [_pool(os.getpid()).submit(work, thread, *ends) for thread, ends in rest]
    return [work(0, *first[1]), *(future.result() for future in futures)]
