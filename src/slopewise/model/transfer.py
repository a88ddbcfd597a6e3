"""What one episode inherits from the ones before it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import Arms, Space
from slopewise.model.axes import Axis
from slopewise.model.errors import InputError
from slopewise.model.features import Features
from slopewise.model.payoffs import sign_of
from slopewise.model.trends import under_trend


class Mixture(NamedTuple):
    """Gaussians over the arms' latent means. Part c has covariance factors[c] factors[c]ᵀ + diag(nuggets[c]).

    The last part is always the broad one, which stands for "this episode is unlike the others".
    Centres of NaN say that even the units are unknown, and are to be taken from the episode's own counts.
    In `inference`, every field has a further, leading axis of episodes.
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
    """A prior over the curve of means on a whole space: a table of *sites*, and from them the points between.

    A site is a point that past episodes tried or, in a space without axes, a name. `inference.prior` reads it.
    """

    sites: Mapping[Hashable, int]  # each one's row
    anchors: Floats  # (A, width) the points of the first sites, from which others are interpolated
    learned: Mixture  # over the sites, without the broad part
    offsets: Floats  # (sites,) what of their centres is theirs alone, and says nothing of a neighbour
    nuggets: Floats  # (parts,) of an arm that is no site
    broad: tuple[float, float, float]  # the broad part's log weight, centre and scale
    jumps: Floats  # (sites,) the chance that each is the best against all that the mixture expects


class Jumps(NamedTuple):
    """`CurvePrior.jumps` at an episode's arms."""

    chances: Floats


class PeriodEffects(NamedTuple):
    """What past episodes say of the named periods that they share, by key and on the link scale."""

    known: Mapping[str, float]


class SalesPrior(NamedTuple):
    """What turns an episode's own ordinary sales into a hint; see `inference.hints`."""

    curves: CurvePrior  # over the curves that ordinary sales show
    weight: float  # how much of a hint has come true in randomised trials
    placed: Mixture | None = None  # `curves` at an episode's arms


class Forest(NamedTuple):
    """Regression trees from an episode's features to where the first part of the curve prior lies."""

    columns: tuple[tuple[str, str | None], ...]  # a feature's name, and the text that it must be; None for its number
    ranges: Floats  # (columns, 3): the least and greatest value seen, and the share of the splits that are on it
    roots: Ints  # (trees,)
    tests: Ints  # (nodes, 4): a column; and the next node for low, high and unknown values, which in a leaf is itself
    thresholds: Floats  # (nodes,)
    values: Floats  # (nodes, rank) weights on the shapes
    shapes: Floats  # (rank, sites)


class Scored(NamedTuple):
    """What a past episode measured."""

    name: str
    points: Floats  # (n, width)
    best: Floats  # (starts, axes) the coordinates of its best few
    keys: list[str]  # the arms' names, where there are no axes
    scores: Floats  # (n,) on a common scale, the higher the better
    features: Features


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Past episodes, as a search learns from them; see `search.guide`."""

    episodes: tuple[Scored, ...]


class ChainPrior(NamedTuple):
    """How each arm follows its neighbour; see `links.chain`."""

    chain: Floats


class Typical(NamedTuple):
    """What a usual episode is like. Every policy may read this part."""

    horizon: float = 0.0  # its trials; 0 if unknown
    variance: float = 0.0  # of its Gaussian rewards; 0 if unknown


Part: TypeAlias = (
    Bounds
    | OnlineSlope
    | CurvePrior
    | Mixture
    | Jumps
    | PeriodEffects
    | SalesPrior
    | Forest
    | Surfaces
    | ChainPrior
    | Typical
)
P = TypeVar("P", bound=Part)


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """What `learn` returns. Printing it says what was learned, and why.

    Attributes:
        method: the learner's name.
        lipschitz: a bound on the slope of the means, or `math.inf`. On a linear or log scale it is over the whole axis.
        rise: learned `(K, K)` bounds, `mean[j] ≤ mean[i] + rise[i, j]`, or None.
        arms: the list of arms that it was learned on, if there was one.
        space: the space that it was learned over or stated for, if any.
        notes: the lines of its explanation.
        details: the figures behind them.
        learned: its parts, other than the bounds above.
        slopes: for "quantile" and "max", each past episode's steepest slope by its name. A snapshot does not keep them.
    """

    method: str
    lipschitz: float = math.inf
    rise: Floats | None = None
    arms: Arms | None = None
    notes: tuple[str, ...] = ()
    details: Mapping[str, float | str | None] = field(default_factory=dict)
    learned: tuple[Part, ...] = ()
    space: Space | None = None
    slopes: Mapping[Hashable, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Transfer {self.method}, lipschitz={self.lipschitz:.4g}>"

    def __str__(self) -> str:
        slope = "none"
        if not math.isinf(self.lipschitz):
            slope = f"{self.lipschitz:.4g}"
        length = axis_length(self.space) if self.space else None
        if math.isfinite(self.lipschitz) and length not in (None, 1):
            slope += f" over the whole axis, which is {self.lipschitz_per_unit:.4g} for each of its {length:g} units"
        return "\n".join([f"Transfer by {self.method}. Lipschitz constant: {slope}.", *self.notes])

    @property
    def lipschitz_per_unit(self) -> float | None:
        """The slope for one unit of the arms, such as one euro; None unless its space is one linear axis."""
        length = self.space and axis_length(self.space)
        if not length:
            return None
        return self.lipschitz / length

    @cached_property
    def parts(self) -> dict[type, Part]:
        parts: list[Part] = list(self.learned)
        if self.method == "online":
            parts.append(OnlineSlope())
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
        """Return points to plot, whose distances approximate `distances` (classical scaling).

        Args:
            dimensions: how many coordinates each point gets.

        Returns:
            `(K, dimensions)`, a row for each arm.

        Raises:
            InputError: the transfer has no learned distances.
        """
        dimensions = checks.whole(dimensions, "dimensions", 1)
        apart = self.distances
        known = np.isfinite(apart)
        squared = np.where(known, apart, apart[known].max() or 1.0) ** 2
        squared -= squared.mean(axis=0)
        squared -= squared.mean(axis=1, keepdims=True)
        sizes, axes = np.linalg.eigh(-squared / 2)
        points = (axes * np.sqrt(np.maximum(sizes, 0)))[:, ::-1][:, :dimensions]
        return np.pad(points, ((0, 0), (0, dimensions - points.shape[1])))


class Lipschitz(Transfer):
    """A slope stated by hand: |mean[i] − mean[j]| ≤ constant × distance. Say in which units the distance is.

    Args:
        constant: the most that the mean changes over a distance of 1. `math.inf` is no structure.
        per_unit_of: arms or a space on one linear axis, if the distance is in that axis's own units, such as euros.
        scaled: True if a distance of 1 is the whole axis, as in a learned `lipschitz`.

    You may leave out both where they agree, as on an axis from 0 to 1. Elsewhere `transfer=` refuses such a slope. One
    that a learner returns is scaled, as the `points` and `distances` of its arms are.

    Raises:
        InputError: the constant is negative, both units are given, or the axis is not a single linear one.

    >>> Lipschitz(0.012, per_unit_of=Arms([5, 10, 15])).lipschitz
    0.12
    """

    states_units: bool

    def __init__(self, constant: float, *, per_unit_of: Arms | Space | None = None, scaled: bool = False) -> None:
        constant = checks.number(constant, "the Lipschitz constant", 0, finite=False)
        space = per_unit_of.space if isinstance(per_unit_of, Arms) else per_unit_of
        if space is not None:
            length = axis_length(space) if isinstance(space, Space) else None
            if scaled or length is None:
                raise InputError("`per_unit_of` takes arms or a space on one linear axis, and no `scaled`")
            constant *= length
        super().__init__("stated", constant, space=space)
        object.__setattr__(self, "states_units", scaled or space is not None)


def axis_length(space: Space) -> float | None:
    """Return how many of its own units a scaled distance of 1 is, for a space of one linear axis; else None."""
    if len(space.axes) != 1 or len(space.groups) > 1:
        return None
    (axis,) = space.axes.values()
    if not isinstance(axis, Axis):
        return None
    return {"linear": axis.high - axis.low or 1.0, "none": 1.0}.get(axis.scale)


def is_rescaled(space: Space) -> bool:
    """Return whether a distance on some axis differs from that in the axis's own units."""
    for axis in space.axes.values():
        if not isinstance(axis, Axis) or axis.scale == "none":
            continue
        if axis.scale != "linear" or axis.high - axis.low not in (0, 1):
            return True
    return False


NOTHING = Transfer("none")
ONLINE = Transfer("online", notes=("The slope is estimated again each round, within the episode.",))


def noting(transfer: Transfer, *lines: str) -> Transfer:
    return replace(transfer, notes=(*transfer.notes, *lines))


def has_bounds(transfer: Transfer) -> bool:
    return bool(transfer.parts.keys() & {Bounds, OnlineSlope})


def _units(space: Space) -> list[object]:
    """Return what sets the unit of distance on each axis, to compare with another space's."""
    units: list[object] = []
    for axis in space.axes.values():
        if not isinstance(axis, Axis):
            units.append(axis)
        elif axis.scale in ("linear", "log"):
            units.append((axis.scale, axis.low, axis.high))
        else:
            units.append(axis.scale)
    return units


def check_fits(transfer: Transfer, arms: Arms) -> None:
    """Raise an InputError if the transfer's units, reward family or rise bounds do not suit these arms."""
    space = transfer.space or (transfer.arms and transfer.arms.space)
    checks.number(transfer.lipschitz, "the Lipschitz constant", 0, finite=False)
    if space and transfer.lipschitz < math.inf and _units(space) != _units(arms.space):
        if transfer.method == "stated":
            remedy = "Give these arms as `per_unit_of`"
        else:
            remedy = "Pass the history instead"
        raise InputError(f"this slope is for arms of another scale or bounds, which set its units. {remedy}")
    if space and transfer.learned and space.family != arms.family:
        raise InputError(f"this transfer was learned on {space.family} rewards, but the arms have {arms.family}")
    count = len(transfer.arms or arms)
    if transfer.rise is not None and (np.shape(transfer.rise) != (count, count) or np.isnan(transfer.rise).any()):
        raise InputError(f"rise bounds for {count} arms must be {count} × {count}, without NaN")


def rise_bounds(arms: Arms, transfer: Transfer) -> Floats | None:
    """The slope, the learned bounds and the arms' trend as one matrix; None if there is no structure."""
    parts = []
    if transfer.rise is not None:
        parts.append(transfer.rise)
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
    if sign_of(arms) > 0:
        rise = rise.T
    return np.array(rise, float, order="C")


def known_effects(transfer: Transfer) -> Mapping[str, float]:
    return (transfer.part(PeriodEffects) or PeriodEffects({})).known
