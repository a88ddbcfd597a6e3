"""Episodes side by side, with the one belief about them all."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.experiment import Experiment
from slopewise.inference.batches import batches
from slopewise.inference.belief import Belief, infer, signs_of
from slopewise.inference.counts import Counts, counts_by_period, padded_length, plain_counts
from slopewise.inference.hints import hints_of, shifted
from slopewise.inference.likelihood import Likelihood, likelihood_of, reward_variances, with_extra_stds
from slopewise.inference.normals import COARSE, DRAWS
from slopewise.inference.prior import priors_of, uninformed_priors
from slopewise.model.arms import Arms, family_code
from slopewise.model.families import from_latent
from slopewise.model.payoffs import goal_sign
from slopewise.model.transfer import Mixture, PeriodEffects, SalesPrior, Transfer, Typical, known_effects
from slopewise.policies.auto import draws_curves
from slopewise.policies.posterior import CAUTION


class Panel:
    """Episodes of one space that have equally many arms, and priors of one shape. All is computed when first asked for.

    Args:
        lists: each episode's arms, at its payoffs.
        transfers: each one's, placed at its arms.
        whole: `(E, 3, K)` their counts over all periods.
        read_counts: returns their counts by period, which are large and so are not kept.
        read_sales: the same for their ordinary periods, if they have periods.
    """

    def __init__(
        self,
        lists: Sequence[Arms],
        transfers: Sequence[Transfer],
        whole: Floats,
        read_counts: Callable[[], Counts],
        read_sales: Callable[[], Counts] | None = None,
    ) -> None:
        self.lists = lists
        self.transfers = transfers
        self.whole = whole
        self.space = lists[0].space
        self.family = family_code(self.space)
        self._read_counts = read_counts
        self._read_sales = read_sales

    @cached_property
    def payoffs(self) -> Floats:
        return np.array([arms.payoff for arms in self.lists])

    @cached_property
    def gains(self) -> Floats:
        """`(E, K)` payoffs, signed so that the larger gain × mean is always the better."""
        return self.payoffs * goal_sign(self.lists[0])

    @cached_property
    def typical(self) -> list[Typical]:
        return [transfer.part(Typical) or Typical() for transfer in self.transfers]

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.space, self._read_counts())

    @cached_property
    def prior(self) -> Mixture:
        """What the episodes inherited, moved by the hints of their own ordinary sales."""
        prior = priors_of(self.lists, self.transfers)
        sales = [transfer.part(SalesPrior) for transfer in self.transfers]
        if self._read_sales is None or sales[0] is None:
            return prior
        sales_priors = [part.placed for part in sales if part and part.placed]
        stacked = Mixture(*map(np.array, zip(*sales_priors, strict=True)))
        hints = hints_of(self.space, stacked, self._read_sales())
        return shifted(self.family, prior, sales[0].weight * hints)

    @cached_property
    def belief(self) -> Belief:
        """The posterior from the counts and what the episodes inherited. Pending trials do not count."""
        past_variances = np.array([typical.variance for typical in self.typical])
        variances = reward_variances(self.space, self.likelihood, past_variances)
        return infer(self.family, self.prior, self.likelihood, variances)

    @cached_property
    def own_belief(self) -> Belief:
        """The posterior from own randomised trials, with no history. Verdicts, lifts and withdrawals rest on it."""
        if not self.belief.has_history and not self.likelihood.extra_stds.any():
            return self.belief
        variances = reward_variances(self.space, self.likelihood, np.zeros(len(self.lists)))
        return infer(self.family, uninformed_priors(self.lists), with_extra_stds(self.likelihood), variances)

    @cached_property
    def own_values(self) -> Floats:
        """`(E, K, D)` a few draws of each arm's signed value, by `own_belief`; NaN where it knows nothing."""
        return self.gains[:, :, None] * self.own_belief.draws(every=COARSE)

    @cached_property
    def own_moments(self) -> tuple[Floats, Floats]:
        """`(E, K)` the means and standard deviations of `own_values`."""
        return self.own_values.mean(axis=2), self.own_values.std(axis=2)

    def expecting(self, pending: Floats) -> Belief:
        """Return the belief if the pending trials were to disappoint a little, which keeps a split from piling on."""
        belief = self.belief
        if not pending.any():
            return belief
        centres, stds = belief.likeliest_part()
        imagined = from_latent(self.family, centres - signs_of(self.gains) * CAUTION * stds)
        likelihood = self.likelihood._replace(trials=belief.trials + pending, totals=belief.totals + pending * imagined)
        expecting = infer(self.family, self.prior, likelihood, belief.variance)
        return expecting._replace(weights=belief.weights)  # only real outcomes say which part is right


def panel_of(experiments: Sequence[Experiment]) -> Panel:
    """Return the panel of experiments that `alike` has put together."""
    counts, transfers = zip(*(experiment.grounds() for experiment in experiments), strict=True)
    whole = np.array(counts)
    logs = [experiment.state.log for experiment in experiments]

    def read_counts() -> Counts:
        if logs[0].count:
            return counts_by_period(logs, known_effects(transfers[0]))
        return plain_counts(whole)

    def read_sales() -> Counts:
        return counts_by_period([log.sales() for log in logs], known_effects(transfers[0]))

    lists = [experiment.arms for experiment in experiments]
    if not logs[0].count:
        return Panel(lists, transfers, whole, read_counts, None)
    return Panel(lists, transfers, whole, read_counts, read_sales)


def alike(experiments: Sequence[Experiment]) -> Iterator[list[int]]:
    """Yield the positions of experiments that can share a panel. All have one space and one policy."""
    return batches(map(_shape_of, experiments))


def _shape_of(experiment: Experiment) -> tuple[Hashable, int]:
    """Return what experiments must have in common to share a panel, and the size of this one's arrays."""
    arms = len(experiment.arms)
    periods = padded_length(experiment.state.log.count)
    prior = experiment.transfer.part(Mixture)
    shared_effects = experiment.transfer.part(PeriodEffects)
    way_to_split = experiment.terms.aim, draws_curves(experiment.policy, experiment.transfer)
    sales = experiment.transfer.part(SalesPrior)
    shape = arms, periods, prior and prior.factors.shape, id(shared_effects), sales and id(sales.curves), way_to_split
    return shape, arms * max(periods, DRAWS)
