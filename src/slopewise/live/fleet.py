"""Many links at once, in flat arrays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from slopewise.engine.links import Closed, Links, choose_links, first_impossible, first_outside, record_links
from slopewise.episode.past import Past
from slopewise.episode.periods import PeriodLog
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError
from slopewise.model.history import History, matched
from slopewise.model.threads import thread_count
from slopewise.model.transfer import Transfer
from slopewise.model.types import Bools, Floats, Ints
from slopewise.policies.light import Light, rates_of
from slopewise.storage.fleets import SavedFleet, read_fleet, write_fleet
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import source_for

T = TypeVar("T")
SHARED_EPISODES = 256  # that the common prior is fitted to: more are steadier, and follow the fleet more slowly
LINKS_PER_THREAD = 4096  # fewer are done sooner than a thread wakes


class Fleet:
    """`size` links over the same arms, each running the light policy. Rewards lie in [0, 1].

    Args:
        history: past episodes, from which every link starts warm.
        detect_changes: forget slowly, and start a link's episode over when its channel jumps.
        share: learn a common prior from the links' finished episodes.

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
    ) -> None:
        self._arms, size, count = checked_arms(arms), checks.whole(size, "size", 1), len(arms)
        self._detect = checks.one_of(detect_changes, "detect_changes", (True, False))
        self._share = checks.one_of(share, "share", (True, False))
        self._remember(matched(history, arms), None, size)
        words: Any = checks.seed_sequence(seed).generate_state(size, np.uint64)
        self._links = Links(
            np.zeros((size, 3, count)),
            np.zeros((size, count, 2)),
            np.zeros(size),
            np.zeros(size, np.int32),
            np.zeros(size),
            words,
            np.zeros(size, np.int64),
        )
        self._everything = np.ones((1, count), np.bool_)
        self._closed: list[Closed] = []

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

    def choose(self, ids: ArrayLike, allowed: ArrayLike | None = None) -> Ints:
        """The position of an arm for each id. `allowed` is booleans: `(K,)`, or `(len(ids), K)`."""
        links = _indices(ids, "ids", len(self))
        mask = self._everything if allowed is None else self._mask(allowed, links)
        picks = np.empty(len(links), np.int64)

        def work(thread: int, low: int, high: int) -> None:
            rates = self._rates._replace(scratch=np.empty_like(self._rates.scratch)) if thread else self._rates
            choose_links(rates, self._links, links, mask, allowed is not None, picks, low, high)

        _spread(work, links, _threads_for(links))
        return picks

    def record(self, ids: ArrayLike, picks: ArrayLike, rewards: ArrayLike, trials: ArrayLike = 1) -> None:
        """Report `rewards` out of `trials` on each link's pick. A link may come more than once, in order."""
        links, arms = _indices(ids, "ids", len(self)), _indices(picks, "picks", len(self._arms))
        won, sent = _numbers(rewards, "rewards"), _numbers(trials, "trials")
        for what, values in (("picks", arms), ("rewards", won), ("trials", sent if np.ndim(trials) else won)):
            if len(values) != len(links):
                raise InputError(f"there are {len(links)} ids but {len(values)} {what}")
        if (place := first_impossible(won, sent)) >= 0:
            count = checks.whole(sent[place % len(sent)], f"trials[{place}]")
            checks.number(won[place], f"rewards[{place}], out of {count} trial(s),", 0, count)
        threads = _threads_for(links)
        while len(self._closed) < threads:
            self._closed.append(
                Closed(np.zeros((SHARED_EPISODES, 3, len(self._arms))), np.zeros(SHARED_EPISODES, np.int64))
            )

        def work(thread: int, low: int, high: int) -> int:
            return record_links(self._links, links, arms, won, sent, self._detect, self._closed[thread], low, high)

        closed = _spread(work, links, threads)
        if self._share and any(closed):
            parts = [
                (ring.counts[:count], ring.places[:count]) for ring, count in zip(self._closed, closed, strict=False)
            ]
            counts, places = map(np.concatenate, zip(*parts, strict=True))
            self._learn(counts[places.argsort()])

    def reset(self, ids: ArrayLike) -> None:
        """End these links' episodes. What they saw is shared, and they start again from the common prior."""
        links = np.unique(_indices(ids, "ids", len(self)))
        finished = self._links.counts[links[self._links.counts[links, 0].any(axis=1)][-SHARED_EPISODES:]]
        for values in (
            self._links.counts,
            self._links.sums,
            self._links.unforgotten,
            self._links.hold,
            self._links.changes,
        ):
            values[links] = 0
        if self._share:
            self._learn(finished)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all state, the random state too. If this fails, a file already at `path` stays whole."""
        write_fleet(path, SavedFleet(self._detect, self._share, self._links, self._memory))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Fleet":
        """The fleet that was saved at `path`. It goes on exactly as that one would have."""
        saved = read_fleet(path)
        fleet = cls(saved.memory.arms, len(saved.links.held), detect_changes=saved.detect_changes, share=saved.share)
        fleet._resume(saved)
        return fleet

    def _resume(self, saved: SavedFleet) -> None:
        self._links, kept = saved.links, saved.memory
        self._remember(kept.history(), kept.transfer, len(self))
        self._memory.finished, self._memory.unlearned = kept.finished, kept.unlearned

    def _remember(self, past: History, transfer: Transfer | None, size: int) -> None:
        source = source_for("auto", Light(), self._arms)
        self._memory = Memory(past, source, transfer, SHARED_EPISODES, max(SHARED_EPISODES, size // 2))
        self._rates = rates_of(self._arms, self._memory.transfer)

    def _learn(self, episodes: Floats) -> None:
        before = self._memory.transfer
        self._memory.add([Past(counts.copy(), PeriodLog()) for counts in episodes[-SHARED_EPISODES:]])
        if self._memory.transfer is not before:
            self._rates = rates_of(self._arms, self._memory.transfer)

    def _mask(self, allowed: ArrayLike, links: Ints) -> Bools:
        mask, count = _array(allowed, "allowed"), len(self._arms)
        if mask.dtype != bool or mask.shape not in ((count,), (len(links), count)):
            raise InputError(
                f"allowed must be booleans of shape ({count},) or ({len(links)}, {count}), "
                f"not {mask.dtype} of shape {mask.shape}"
            )
        rows: Bools = np.require(mask.reshape(-1, count), requirements=("C", "W"))
        if not (some := rows.any(axis=1)).all():
            raise InputError(f"allowed allows nothing{f' for link {links[some.argmin()]}' if mask.ndim == 2 else ''}")
        return rows


def _array(given: ArrayLike, what: str) -> Any:
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"{what} has rows of different lengths") from None


def _flat(given: ArrayLike, what: str, kinds: str, dtype: type, wanted: str) -> Any:
    values = _array(given, what)
    if values.ndim > 1 or (values.size and values.dtype.kind not in kinds):
        raise InputError(f"{what} must be a flat array of {wanted}, not {values.dtype} of shape {values.shape}")
    flags = values.flags
    # Any other layout would be a new signature, and be compiled anew.
    fits = values.ndim == 1 and values.dtype == dtype and flags.c_contiguous and flags.writeable and flags.aligned
    return values if fits else np.array(values, dtype, ndmin=1)


def _numbers(given: ArrayLike, what: str) -> Floats:
    values: Floats = _flat(given, what, "biuf", np.float64, "numbers")
    return values


def _indices(given: ArrayLike, what: str, limit: int) -> Ints:
    values: Ints = _flat(given, what, "iu", np.int64, "integers")
    if (place := first_outside(values, limit)) >= 0:
        raise InputError(f"{what}[{place}] is {values[place]}, outside 0 to {limit - 1}")
    return values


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
    low, span = int(links.min()), int(np.ptp(links)) + 1
    first, *rest = enumerate(pairwise(low + span * thread // threads for thread in range(threads + 1)))
    futures = [_pool(os.getpid()).submit(work, thread, *ends) for thread, ends in rest]
    return [work(0, *first[1]), *(future.result() for future in futures)]
