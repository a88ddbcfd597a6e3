"""Turning shares into whole trials, within each arm's least and most."""

from collections.abc import Callable

import numpy as np

from slopewise.compiled.rng import uniforms
from slopewise.compiled.types import Bools, Floats, Ints, Seeds


class Sharing:
    """The splits of some episodes, while they are being filled.

    Attributes:
        trials: `(E, K)` what each arm has so far; at first its least.
        most: `(E, K)` what it may have.
        reasons: `(E, K)` the last reason for which it got any beyond its least, or −1.
        rounding_luck, checking_luck, drawing_luck: `(E,)` uniform numbers from each episode's seed.
    """

    def __init__(self, sizes: Ints, least: Ints, most: Ints, pending: Floats, seeds: Seeds) -> None:
        self.sizes = sizes
        self.trials = least.copy()
        self.most = most
        self.pending = pending
        self.seeds = seeds
        self.reasons = np.full(least.shape, -1)
        self.rounding_luck, self.checking_luck, self.drawing_luck = uniforms(seeds, 3).T

    @property
    def left(self) -> Ints:
        """`(E,)` the trials that no arm has yet."""
        return np.asarray(self.sizes - self.trials.sum(axis=1))

    @property
    def has_room(self) -> Bools:
        return self.trials < self.most

    def give(self, weights: Floats, trials: Ints, reason: int) -> None:
        """Give out `(E,)` trials in proportion to the weights, as far as the arms have room.

        Rounding is by systematic sampling, so each arm expects exactly its share, however few the trials.
        """
        ends = weights.cumsum(axis=1)
        whole = ends[:, -1:]
        ends = np.divide(ends, whole, out=np.zeros_like(ends), where=whole > 0) * trials[:, None]
        offset = 0.001 + 0.998 * self.rounding_luck[:, None]  # so that a whole share is not rounded away
        whole_ends = np.minimum(np.floor(ends + offset).astype(np.int64), trials[:, None])
        given = np.minimum(np.diff(whole_ends, axis=1, prepend=0), self.most - self.trials)
        self.trials += given
        self.reasons[given > 0] = reason

    def give_up_to(self, wanted: Floats, reason: int) -> None:
        """Give each arm the trials that it wants or, if there are not so many, its share of them."""
        wanted = np.minimum(wanted, self.most - self.trials)
        if wanted.any():
            self.give(wanted, np.minimum(wanted.sum(axis=1), self.left).astype(np.int64), reason)

    def fill(self, episodes: Bools, weigh: Callable[[Bools], Floats], reason: int) -> None:
        """Give out all that these episodes have left. `weigh` is given the arms that have room, until all is placed."""
        while (left := self.left * episodes).any():
            has_room = self.has_room
            weights = np.where(has_room, weigh(has_room), 0.0)
            weights = np.where(weights.sum(axis=1, keepdims=True) > 0, weights, has_room)
            self.give(weights, left, reason)

    def fill_evenly(self, episodes: Bools, tried: Floats, gains: Floats, reason: int) -> None:
        """Bring the least tried arms level with the others. Arms that cannot pay get only what the rest cannot take."""

        def shortfalls(has_room: Bools) -> Floats:
            signs = np.where(has_room, np.sign(gains), -2)
            is_eligible = has_room & (signs == signs.max(axis=1, keepdims=True))
            pulls = np.where(is_eligible, tried + self.pending + self.trials, 1e30)
            levels = (self.left[:, None] + np.sort(pulls, axis=1).cumsum(axis=1)) / np.arange(1, pulls.shape[1] + 1)
            return np.asarray(np.maximum(levels.min(axis=1, keepdims=True) - pulls, 0))

        self.fill(episodes, shortfalls, reason)
