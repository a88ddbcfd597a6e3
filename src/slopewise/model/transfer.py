"""What one episode inherits from the ones before it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import Arms, under_trend
from slopewise.model.errors import InputError, some


class Mixture(NamedTuple):
    """Gaussians over the arms' latent means. Part c has covariance factors[c] factors[c]ᵀ + diag(nuggets[c]).

    The last part is always the broad one, which stands for "this episode is unlike the others".
    """

    log_weights: Floats  # (parts,)
    centres: Floats  # (parts, K)
    factors: Floats  # (parts, K, rank)
    nuggets: Floats  # (parts, K)


class Bounds(NamedTuple):
    """How far one arm's mean may lie above another's."""

    lipschitz: float
    rise: Floats | None


class OnlineSlope(NamedTuple):
    """The slope is estimated again each round, within the episode."""


class CurvePrior(NamedTuple):
    """A prior over the whole curve of means."""

    mixture: Mixture
    jumps: Floats  # (K,) the chance that each arm is the best against all that the mixture expects


class Forest(NamedTuple):
    """Regression trees from an episode's features to where the first part of the curve prior lies."""

    columns: tuple[tuple[str, str | None], ...]  # a feature's name, and the text that it must be; None for its number
    ranges: Floats  # (columns, 3): the least and greatest value seen, and the share of the splits that are on it
    roots: Ints  # (trees,)
    tests: Ints  # (nodes, 4): a column; and the next node for low, high and unknown values, which in a leaf is itself
    thresholds: Floats  # (nodes,)
    values: Floats  # (nodes, rank) weights on the shapes
    shapes: Floats  # (rank, K)


class ChainPrior(NamedTuple):
    """How each arm follows its neighbour; see `links.chain`."""

    chain: Floats


class Typical(NamedTuple):
    """What a usual episode is like. Every policy may read this part."""

    horizon: float = 0.0  # its trials; 0 if unknown
    variance: float = 0.0  # of its Gaussian rewards; 0 if unknown


Part: TypeAlias = Bounds | OnlineSlope | CurvePrior | Forest | ChainPrior | Typical
P = TypeVar("P", bound=Part)


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """What `learn` returns. Printing it says what was learned, and why.

    Attributes:
        method: the learner's name.
        lipschitz: a bound on the slope of the means, or `math.inf`.
        rise: learned `(K, K)` bounds, `mean[j] ≤ mean[i] + rise[i, j]`, or None.
        arms: the arms it was learned on, or None if it was stated by hand.
        notes: the lines of its explanation.
        details: the figures behind them.
        learned: its parts, other than the bounds above.
    """

    method: str
    lipschitz: float = math.inf
    rise: Floats | None = None
    arms: Arms | None = None
    notes: tuple[str, ...] = ()
    details: Mapping[str, float | str | None] = field(default_factory=dict)
    learned: tuple[Part, ...] = ()

    def __repr__(self) -> str:
        return f"<Transfer {self.method}, lipschitz={self.lipschitz:.4g}>"

    def __str__(self) -> str:
        slope = "none" if math.isinf(self.lipschitz) else f"{self.lipschitz:.4g}"
        return "\n".join([f"Transfer by {self.method}. Lipschitz constant: {slope}.", *self.notes])

    @property
    def parts(self) -> dict[type, Part]:
        parts: list[Part] = [*self.learned, *[OnlineSlope()] * (self.method == "online")]
        if self.rise is not None or self.lipschitz < math.inf:
            parts.append(Bounds(self.lipschitz, self.rise))
        return {type(part): part for part in parts}

    def part(self, kind: type[P]) -> P | None:
        return cast(P | None, self.parts.get(kind))

    @property
    def distances(self) -> Floats:
        """`(K, K)` learned distances: how far apart two arms' means may be, in either direction."""
        if self.rise is None:
            raise InputError(f"the {self.method!r} transfer has no learned distances; learn with 'pairwise'")
        return np.asarray(np.maximum(self.rise, self.rise.T))

    def embedding(self, dimensions: int = 2) -> Floats:
        """`(K, dimensions)` points whose distances approximate `distances` (classical scaling)."""
        dimensions, apart = checks.whole(dimensions, "dimensions", 1), self.distances
        known = np.isfinite(apart)
        squared = np.where(known, apart, apart[known].max() or 1.0) ** 2
        squared -= squared.mean(axis=0)
        squared -= squared.mean(axis=1, keepdims=True)
        sizes, axes = np.linalg.eigh(-squared / 2)
        points = (axes * np.sqrt(np.maximum(sizes, 0)))[:, ::-1][:, :dimensions]
        return np.pad(points, ((0, 0), (0, dimensions - points.shape[1])))


class Lipschitz(Transfer):
    """A slope stated by hand: |mean[i] − mean[j]| ≤ constant × distance. `math.inf` is no structure."""

    def __init__(self, constant: float) -> None:
        super().__init__("stated", checks.number(constant, "the Lipschitz constant", 0, finite=False))


NOTHING = Transfer("none")
ONLINE = Transfer("online", notes=("The slope is estimated again each round, within the episode.",))


def noting(transfer: Transfer, *lines: str) -> Transfer:
    return replace(transfer, notes=(*transfer.notes, *lines))


def has_bounds(transfer: Transfer) -> bool:
    return bool(transfer.parts.keys() & {Bounds, OnlineSlope})


def _units(arms: Arms) -> object:
    return arms.scale, None if arms.scale == "none" or arms.bounds is None else arms.bounds.tolist()


def check_fits(transfer: Transfer, arms: Arms) -> None:
    learned = transfer.arms
    checks.number(transfer.lipschitz, "the Lipschitz constant", 0, finite=False)
    if learned and transfer.lipschitz < math.inf and _units(learned) != _units(arms):
        raise InputError(
            "this slope was learned on arms of another scale or bounds, which set its units. Pass the history instead"
        )
    count = len(learned or arms)
    if transfer.rise is not None and (np.shape(transfer.rise) != (count, count) or np.isnan(transfer.rise).any()):
        raise InputError(f"rise bounds for {count} arms must be {count} × {count}, without NaN")
    by_arm = transfer.rise is not None or transfer.parts.keys() & {CurvePrior, ChainPrior}
    if learned is None or learned is arms or not by_arm:
        return
    if learned.names != arms.names or learned.family != arms.family:
        raise InputError(
            f"this transfer was learned on other arms ({some(learned.names)}; {learned.family}). "
            "Pass the history instead, which is matched by name"
        )


def rise_bounds(arms: Arms, transfer: Transfer) -> Floats | None:
    """The slope, the learned bounds and the arms' trend as one matrix; None if there is no structure."""
    parts = [] if transfer.rise is None else [transfer.rise]
    if transfer.lipschitz < math.inf:
        parts.append(transfer.lipschitz * arms.distances)
    if arms.trend is not None:
        parts.append(np.where(under_trend(arms), 0.0, math.inf))
    if not parts:
        return None
    rise: Floats = np.minimum.reduce(parts)
    np.fill_diagonal(rise, 0)
    return rise


def slack_of(arms: Arms, transfer: Transfer) -> Floats:
    """slack[j, i]: how much worse than arm j's mean arm i's may be. Empty without a structure."""
    rise = rise_bounds(arms, transfer)
    if rise is None:
        return np.zeros((0, 0))
    return np.array(rise.T if arms.goal == "max" else rise, float, order="C")
