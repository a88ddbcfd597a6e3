"""An episode whose arms far outnumber its trials, as in tuning. Each trial goes where most is expected of it."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from slopewise.compiled.blas import one_thread
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.advice import worded
from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explaining import arm_rows
from slopewise.episode.explanation import FIGURES, Explanation
from slopewise.episode.keeping import arm_to_keep, is_keep_undecided
from slopewise.episode.safeguards import breaking_of, room_of, withdraw
from slopewise.episode.splitting import decisions_of, sharing_of
from slopewise.episode.terms import FIND, Terms
from slopewise.inference.verdict import GO_ON, WINS, WITHIN_LIMITS
from slopewise.model import checks
from slopewise.model.arms import MOST_ARMS, MOST_COMPARED, Arms, playable
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, called, text_of
from slopewise.model.outcomes import Outcome
from slopewise.model.payoffs import gains
from slopewise.model.placing import joined_arms
from slopewise.model.transfer import Surfaces
from slopewise.model.wording import counted
from slopewise.policies.auto import Auto
from slopewise.policies.base import Policy
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.player import Player
from slopewise.search.guide import Guide, guide_of, sites_of
from slopewise.search.process import geometry_of
from slopewise.search.proposing import proposal, starts_of
from slopewise.search.scores import results_of
from slopewise.search.summary import Summary, importance_of
from slopewise.search.surface import Candidates, Surface, candidates_of

MANY = 128  # noisy arms, beyond which the best is searched for and no longer proved
PLENTY = 3  # trials for each arm, from which it is proved all the same
FEW_TRIALS = 9  # of an arm, whose total is whole unless rewards are measurements
AS_GOOD_AS_EXACT = 9  # trials of the median arm
FEW_EVENTS = 9  # a larger total of one setting's metric is no count of events
WEIGHED = 32  # picks of one split that each allow for those before; the rest go by rank
MOST_ROWS = 200  # an explanation of more arms has only the tried ones, and the most promising
UNTRIED_ROWS = 10  # how many of the most promising it has
MOST_SPLIT = 1000  # trials in one split of a search without a list
EQUAL_REPEATS = 2  # after which results are taken for exact, if none has differed
PATIENCE_A_TRIAL = 2.0  # results, for each trial that is out, over which a pending one fades by a factor e


def is_search(arms: Arms, policy: Policy, terms: Terms) -> bool:
    if not isinstance(policy, Auto):
        return False
    if arms.variance == 0:
        return True
    axes = arms.space.axes.values()
    is_roaming = terms.ranged and len(axes) > 1 and math.prod(axis.size for axis in axes) >= MANY
    has_many = arms.points is not None and (len(arms) > MANY or is_roaming)
    return terms.aim == FIND and has_many and arms.family in ("gaussian", "bernoulli")


class Search(Chooser):
    """A Chooser whose belief is a Surface. Over a whole space it adds each point that it chooses to its arms."""

    @cached_property
    def player(self) -> Player:
        """A stand-in: no policy plays in a search, and a choice's randomness is derived from the counts."""
        state = self.state
        return Player(self.arms, Policy(), self.transfer, self.seed, counts=state.counts, pending=state.pending)

    @cached_property
    def guide(self) -> Guide | None:
        with one_thread():
            return guide_of(geometry_of(self.arms.space), self.transfer.part(Surfaces))

    @cached_property
    def candidates(self) -> Candidates:
        arms = self.arms
        if arms.points is None:
            keys = [text_of(name) for name in arms.names]
            return candidates_of(geometry_of(arms.space), self.guide, np.zeros((len(arms), 0)), keys)
        return candidates_of(geometry_of(arms.space), self.guide, arms.points)

    @cached_property
    def weights(self) -> Floats:
        if self.guide:
            return self.guide.weights(self.terms.features)
        return np.zeros(0)

    def is_proving(self, more: int = 0) -> bool:
        """Return whether the arms are compared as in an ordinary test, rather than searched.

        Noisy arms are, once they have enough trials, counting `more` that are about to be given. Bernoulli arms are
        from the start, unless a reward between 0 and 1, such as an error rate, shows that the rewards are measurements.
        Exact results never are, nor are over MOST_COMPARED arms, nor a noisy space that still has points to add.
        """
        self.flush()
        trials, totals, _ = self.state.counts
        if self.arms.variance == 0 or len(self.arms) > MOST_COMPARED:
            return False
        if self.arms.family == "bernoulli" and not ((trials <= FEW_TRIALS) & (totals % 1 > 0)).any():
            return True
        is_open_ended = self.terms.ranged and more < PLENTY * MANY and not self._is_whole()
        return not is_open_ended and bool(trials.sum() + more >= PLENTY * len(self.arms))

    def surface(self) -> tuple[Surface, Ints, Floats]:
        """Return the surface, the tried arms and their values. An arm that breaks a limit counts as a failure."""
        self.flush()
        tried, values = results_of(self.arms, self.state.counts, self.state.log)
        barred = self.breaking()[tried] > 0.5
        within_limits = np.where(barred, math.nan, values)
        given = geometry_of(self.arms.space), self.guide, self.weights, self.candidates.at(tried)
        if self._is_exact(tried):
            return Surface(*given, within_limits), tried, within_limits
        trials = self.state.counts[0, tried]
        if barred.all():
            return Surface(*given, within_limits, trials), tried, within_limits
        # Smoothing noise across a cliff of failures would hide the good settings at its edge.
        return Surface(*given, values, trials, barred), tried, within_limits

    def _is_exact(self, tried: Ints) -> bool:
        """Return whether results count as free of noise.

        They do if that is stated, or repeats have given the very same, or averages are as good as exact.
        """
        trials, totals, scatters = self.state.counts[:, tried]
        if self.arms.variance == 0 or (len(tried) and np.median(trials) >= AS_GOOD_AS_EXACT):
            return True
        if self.arms.variance is not None or not _has_enough_repeats(trials):
            return False
        return bool((scatters <= 1e-20 * totals**2).all())

    def has_exact_metrics(self) -> bool:
        """Return whether the limited metrics count as free of noise.

        A setting is seldom run twice, so its time or memory has to be believed. A count of events need not be.
        """
        if self.arms.variance == 0:
            return True
        totals = [sums.total for (name, _, _), sums in self.state.log.metrics.items() if name in self.terms.limits]
        return not self.is_proving() and any(total % 1 or total > FEW_EVENTS for total in totals)

    def record(self, arm: int, outcome: Outcome, period: AnyName = None) -> None:
        super().record(arm, outcome, period)
        self._note_result(arm)

    def fail(self, arm: int) -> None:
        super().fail(arm)
        self._note_result(arm)

    def _note_result(self, arm: int) -> None:
        if arm not in self.state.order:
            self.state.order.append(arm)

    def _expect_to_wait(self, more: int) -> None:
        """A pending trial lapses once each of the trials that are out could have been run several times over."""
        self.state.patience = PATIENCE_A_TRIAL * (float(np.ceil(self.state.pending).sum()) + more)

    def is_disregarded(self) -> Bools:
        """Return which periods are no evidence: only those left out, since a result holds whoever chose the setting."""
        return self.state.log.is_among(self.state.log.traffic.left_out)

    def choose(self, allowed: Bools | None) -> AnyName:
        self.end_hold()
        if self.is_proving():
            return super().choose(allowed)
        self._expect_to_wait(1)
        allowed, proposed = self._widened(1, allowed)
        return self._start_hold(partial(self.pick, proposed=proposed), allowed)

    def split(self, n: int, request: Request, allowed: Bools | None) -> Decision:
        n = checks.whole(n, "n")
        if self.is_proving(n):
            return super().split(n, request, allowed)
        if request.max_loss is not None:
            raise InputError("a search takes no `max_loss`; put a limit on a metric instead")
        self.end_hold()
        self._expect_to_wait(n)
        allowed, proposed = self._widened(n, allowed)
        room = room_of([self], np.array([n]), request, allowed)
        if room.safeguards[0].switchback:
            raise InputError("a search cannot be a `switchback`")
        withdraw(room, breaking_of([self]), self.panel())
        sharing = sharing_of([self], room)
        sharing.reasons[0] = self._share_out(sharing.trials[0], room.most[0], n, int(sharing.seeds[0]), proposed)
        self.end_hold_for_split()
        return decisions_of(room, sharing, [self.best(allowed)], None, allowed)[0]

    def pick(self, allowed: Bools | None, proposed: Sequence[int] = ()) -> Pick:
        if self.is_proving(1):
            return self.pick_from_split(allowed, self._next_seed()), 1, PROMISING
        trials = np.zeros(len(self.arms), np.int64)
        self._share_out(trials, self.among(allowed).astype(np.int64), 1, self._next_seed(), proposed)
        return int(trials.argmax()), 1, PROMISING

    def _share_out(self, trials: Ints, most: Ints, n: int, seed: int, proposed: Sequence[int]) -> Ints:
        """Add to `trials` in place until they sum to `n`, with none above `most`, and return each arm's reason.

        An arm whose result is on its way, or else known, gets a trial only if no other is left. `proposed` are the arms
        that `_widened` found for this decision.
        """
        least = trials.copy()
        tie_breaks = np.random.default_rng(seed).random(len(trials))
        with one_thread():
            surface, tried, values = self.surface()
            spent = self._spent_arms(surface, tried, values, proposed)
            self._give_to_promising(trials, most, n, surface=surface, spent=spent, tie_breaks=tie_breaks)
        if surface.is_exact:
            self._repeat_pending(trials, most, n, spent)
        self._give_rest_to_best(trials, most, n)
        return np.where(trials > least, PROMISING, -1)

    def _spent_arms(self, surface: Surface, tried: Ints, values: Floats, proposed: Sequence[int]) -> Bools:
        """Return which arms are not worth a trial: known exactly, failed, or passed over for the `proposed` ones."""
        spent = np.zeros(len(self.arms), np.bool_)
        if surface.is_exact:
            spent[tried] = True
        else:
            spent[tried[np.isnan(values)]] = True
        if proposed:  # they were picked from among all untried points
            worth_trying = list(proposed)
            # A neighbour tells as much as a repeat, but for the first few, which show whether there is noise.
            if not _has_enough_repeats(self.state.counts[0]):
                worth_trying.extend(tried.tolist())
            spent |= ~np.isin(np.arange(len(spent)), worth_trying)
        return spent

    def _give_to_promising(
        self, trials: Ints, most: Ints, n: int, *, surface: Surface, spent: Bools, tie_breaks: Floats
    ) -> None:
        """Give one trial each to the most promising arms that are neither spent nor waiting for a result."""
        for given in range(n - trials.sum()):
            waiting = (self.state.pending > 0) | (trials > 0)
            fresh = (trials < most) & ~spent & ~waiting
            if not fresh.any():
                break
            if given < WEIGHED:
                promise = surface.promise(self.candidates, self.candidates.at(waiting))
                promise += 1e-9 * np.abs(promise).max() * tie_breaks
            trials[np.where(fresh, promise, -math.inf).argmax()] += 1

    def _repeat_pending(self, trials: Ints, most: Ints, n: int, spent: Bools) -> None:
        """Give one trial each to arms whose result has yet to come, those with the fewest pending trials first."""
        pending = self.state.pending
        unmeasured = np.flatnonzero(~spent & (pending > 0) & (trials == 0) & (most > 0))
        in_order = unmeasured[np.argsort(pending[unmeasured], kind="stable")]
        trials[in_order[: n - trials.sum()]] = 1

    def _give_rest_to_best(self, trials: Ints, most: Ints, n: int) -> None:
        """Give the trials that are left to the best arm, and to the next best when that one is full."""
        while (left := n - trials.sum()) > 0:
            arm = self.best(trials < most)
            trials[arm] += min(left, most[arm] - trials[arm])

    def best(self, allowed: Bools | None = None) -> int:
        """The best that was measured, by its estimate where rewards are noisy; before any, the most promising."""
        if self.is_proving():
            return super().best(allowed)
        among = self.among(allowed)
        with one_thread():
            surface, tried, values = self.surface()
            sound = tried[~np.isnan(values) & among[tried]]
            ranks = np.full(len(among), -math.inf)
            if len(sound):
                within = self.breaking()[sound] <= 1 - WITHIN_LIMITS
                if within.any():
                    sound = sound[within]
                if surface.is_exact:
                    ranks[sound] = values[np.searchsorted(tried, sound)]
                else:
                    ranks[sound] = surface.estimates(self.candidates.at(sound))[0]
            else:
                has_failed = np.isin(np.flatnonzero(among), tried)
                ranks[among] = surface.estimates(self.candidates.at(among))[0] - 1e9 * has_failed
        return int(ranks.argmax())

    def is_surprising(self) -> bool:
        return True  # learning again costs nothing until the next choice

    def new_contradiction(self, now: bool = False) -> str | None:
        return None

    def to_keep(self, allowed: Bools | None = None) -> int:
        if self.is_proving():
            return super().to_keep(allowed)
        among = self.among_as_decided(allowed, self.current_state().latest)
        best = self.best(among)
        is_tried = among & (self.state.counts[0] > 0)
        if is_tried.any():
            best_tried = self.best(is_tried)
        else:
            best_tried = best
        return arm_to_keep(
            self,
            among=among,
            breaking=self.breaking(),
            best=best,
            best_tried=best_tried,
            is_a_match=lambda arm, other: False,
        )

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        if self.is_proving():
            return super().explain(allowed, decision)
        state = self.current_state()
        decision = decision or state.latest
        among = self.among_as_decided(allowed, decision)
        arms = self.arms
        best = self.best(among)
        with one_thread():
            surface, tried, values = self.surface()
            means, stds = surface.estimates(self.candidates)
        sound = ~np.isnan(values)
        figures = self._estimate_columns(surface, tried, values, means, stds)
        figures |= self._comparison_columns(figures, best)
        is_tried = np.isin(np.arange(len(arms)), tried)
        figures_by_arm = _figures_by_arm(figures, self._shown_arms(is_tried, among, means, decision))

        has_best = best in tried[sound] and self.breaking()[best] <= 1 - WITHIN_LIMITS
        done = has_best and arms.variance == 0 and bool(is_tried[among].all()) and self._is_whole()
        resembles = likeness_of(self.guide, surface)
        kept = self._kept_arm()
        leader = best if has_best else None
        sentences = self._advice(leader, done, len(tried), int((~sound).sum()))
        headline, verdict = worded(self, kept, sentences)

        if done:
            outcome = WINS
            expected_loss = 0.0
        else:
            outcome = GO_ON
            expected_loss = math.nan
        best_name = arms.names[best] if has_best else None
        details: dict[str, float] = {}
        if self.guide:
            details["history_weight"] = surface.trust
        return Explanation(
            arms=arm_rows(self, figures_by_arm, decision, best, kept),
            best=best_name,
            settled=done,
            verdict=verdict,
            history=trust_in_words(self.guide, surface.trust, resembles),
            warning=None,
            outcome=outcome,
            expected_loss=expected_loss,
            more_trials=None,
            details=details,
            resembles=resembles,
            headline=headline,
            goal=arms.goal,
            arm_name=self.terms.arm_name,
            search=self._summary(surface, tried, values),
        )

    def _kept_arm(self) -> int | None:
        """Return the arm that a closed search keeps, as it was stated or else by the results; None if there is none."""
        if is_keep_undecided(self):
            return self.to_keep()
        return self.terms.kept

    def _estimate_columns(
        self, surface: Surface, tried: Ints, values: Floats, means: Floats, stds: Floats
    ) -> dict[str, Floats]:
        """Return every arm's estimate, 95% interval, value and own average, from the scores' `means` and `stds`."""
        arms = self.arms
        sound = ~np.isnan(values)
        estimate, *ends = (
            _as_values(surface.all_scores[sound], values[sound], means + z * stds) for z in (0, -1.96, 1.96)
        )
        estimate = estimate / gains(arms)
        low, high = np.sort(ends / gains(arms), axis=0)
        trials, totals, _ = self.state.counts
        own = totals / np.where(trials > 0, trials, math.nan)
        for column in (estimate, low, high):
            if surface.is_exact:
                column[tried] = own[tried]
            else:
                column[tried] = np.where(sound, column[tried], math.nan)
        return {"estimate": estimate, "low": low, "high": high, "value": arms.payoff * estimate, "without_history": own}

    def _comparison_columns(self, figures: dict[str, Floats], best: int) -> dict[str, Floats]:
        """Return every arm's difference from the best, and its lift if there is a control with a value other than 0."""
        columns: dict[str, Floats] = {"difference": figures["value"] - figures["value"][best]}
        control = self.terms.control
        if control is None:
            return columns
        payoff = self.arms.payoff
        base = figures["without_history"][control] * payoff[control]
        if abs(base) > 0:  # not so for NaN, where the control is untried
            lifts = (payoff * np.array([figures["estimate"], figures["low"], figures["high"]]) - base) / abs(base)
            columns |= {"lift": lifts[0], "lift_low": lifts[1:].min(axis=0), "lift_high": lifts[1:].max(axis=0)}
        return columns

    def _shown_arms(self, is_tried: Bools, among: Bools, means: Floats, decision: Decision | None) -> Bools:
        """Return which arms get a row: the tried, pending and planned ones, and some or all of a list's others."""
        planned = decision.trials if decision else 0
        shown: Bools = is_tried | (self.state.pending + planned > 0)
        if self.terms.ranged:
            return shown
        if len(self.arms) <= MOST_ROWS:
            return np.ones_like(shown)
        by_promise = np.argsort(np.where(shown | ~among, math.inf, -means), kind="stable")
        shown[by_promise[:UNTRIED_ROWS]] = True
        return shown

    def _summary(self, surface: Surface, tried: Ints, values: Floats) -> Summary:
        arms = self.arms
        ranks = {arm: rank for rank, arm in enumerate(self.state.order)}
        # An arm with no known place, as a failure in a study has, follows the one before it.
        known = np.array([ranks.get(arm, -1) for arm in tried.tolist()], np.int64)
        before = np.maximum.accumulate(np.where(known >= 0, np.arange(len(known)), 0))
        places = np.argsort(known[before], kind="stable")
        in_order = tried[places].tolist()
        sign = 1 if arms.goal == "max" else -1
        importance = {}
        if arms.coords is not None and not arms.groups:
            with one_thread():
                importance = importance_of(arms.space, surface, arms.coords[tried], self._candidates_at)
        axes = arms.space.axes
        return Summary(
            settings=[arms.names[arm] for arm in in_order],
            results=(sign * values[places]).tolist(),
            best_so_far=(sign * np.fmax.accumulate(values[places])).tolist(),
            values={name: [arms.values[arm][column] for arm in in_order] for column, name in enumerate(axes)},
            log_axes=[name for name, axis in axes.items() if getattr(axis, "scale", "") == "log"],
            importance=importance,
        )

    def _candidates_at(self, coords: Floats) -> Candidates:
        space = self.arms.space
        return candidates_of(geometry_of(space), self.guide, space.positions(coords, None, self.arms.reference))

    def _advice(self, best: int | None, done: bool, tried: int, failed: int) -> list[str]:
        if self.terms.closed or self.terms.paused:
            opening = "No verdict"
        else:
            opening = "Go on while the budget lasts"
        failures = f"{failed:,} failed or broke a limit." if failed else ""
        if best is None:
            if self.terms.limits:
                return [f"{opening}: there is no result that is known to keep within the limits.", failures]
            return [f"{opening}: there is no result.", failures]
        name = called(self.arms.names[best], self.terms.arm_name)
        if done:
            return [f"{name} wins: every arm has been measured.", failures]
        return [f"{opening}: {name} is the best of the {tried:,} tried, and an untried one may be better.", failures]

    def _is_whole(self) -> bool:
        """Return whether the arms are all that can be tried: a list, or every point of the space."""
        return not self.terms.ranged or len(self.arms) >= math.prod(axis.size for axis in self.arms.space.axes.values())

    def _next_seed(self) -> int:
        failures = self.failures().sum()
        return derived(self.seed, int(self.state.counts[0].sum() + np.ceil(self.state.pending).sum() + failures))

    def _widened(self, count: int, allowed: Bools | None) -> tuple[Bools | None, list[int]]:
        """Add the `count` points of most promise to the arms, where any point may be tried.

        Returns:
            `allowed` for the arms as they now are (None allows all, the new ones too), and the proposed arms. Those are
            none unless all `count` were found, though any that were found have still been added.
        """
        if self._is_whole() or (allowed is not None and not allowed.all()):
            return allowed, []
        if len(self.arms) + count > MOST_ARMS or count > MOST_SPLIT:
            raise InputError(
                f"a search without a list shares out {MOST_SPLIT:,} trials at a time at most, and {MOST_ARMS:,} in all"
            )
        space = self.arms.space
        rng = np.random.default_rng(self._next_seed())
        assert self.arms.coords is not None
        sites = sites_of(self.candidates.points)
        places = {site: place for place, site in enumerate(sites)}
        proposed = []
        found: list[tuple[AnyName, ...]] = []
        with one_thread():
            surface, tried, _ = self.surface()
            starts = starts_of(self.guide, surface, self.arms.coords[tried])
            waiting = np.flatnonzero(self.state.pending > 0)
            pending = self.candidates.at(waiting)
            taken = {sites[arm] for arm in (*tried, *waiting, *np.flatnonzero(~self.offered))}
            for _ in range(count):
                coords = proposal(space, surface, starts, pending, taken, candidates_at=self._candidates_at, rng=rng)
                if coords is None:
                    break
                candidate = self._candidates_at(coords[None])
                (site,) = sites_of(candidate.points)
                if site not in places:
                    places[site] = len(self.arms) + len(found)
                    pairs = zip(space.axes.values(), coords.tolist(), strict=True)
                    found.append(tuple(axis.value(coordinate) for axis, coordinate in pairs))
                    self.candidates = self.candidates.followed_by(candidate)
                proposed.append(places[site])
                pending = pending.followed_by(candidate)
                taken.add(site)
        if found:
            self._add_arms(found)
        if len(proposed) < count:
            return None, []
        return None, proposed

    def _add_arms(self, points: list[tuple[AnyName, ...]]) -> None:
        """Put these new points of the space on offer. Each has a value for every axis."""
        space = self.arms.space
        if len(space.axes) == 1:
            added = space.arms([point[0] for point in points])
        else:
            added = space.arms(points)
        self.arms = joined_arms(self.arms, added)
        self.offered = np.append(self.offered, np.ones(len(points), np.bool_))
        self.state.grow(len(self.arms))
        self.forget_panel()
        vars(self).pop("player", None)


def chooser_class(arms: Arms, policy: Policy, terms: Terms) -> type[Chooser]:
    if is_search(arms, policy, terms):
        return Search
    playable(arms)
    return Chooser


def _figures_by_arm(columns: dict[str, Floats], shown: Bools) -> dict[int, list[float]]:
    """Return the FIGURES of each arm that is shown, with NaN for a figure that has no column."""
    unknown = np.full(len(shown), math.nan)
    table = np.column_stack([columns.get(name, unknown)[shown] for name in FIGURES]).tolist()
    return dict(zip(np.flatnonzero(shown).tolist(), table, strict=True))


def _has_enough_repeats(trials: Floats) -> bool:
    """Return whether arms with these trials have been repeated often enough to show whether there is noise."""
    return bool(np.maximum(trials - 1, 0).sum() >= EQUAL_REPEATS)


def _as_values(scores: Floats, values: Floats, wanted: Floats) -> Floats:
    """Convert the `wanted` scores to values: interpolate between the results so far, and extrapolate linearly."""
    if len(scores) < 3 or not np.ptp(scores):
        return np.full(len(wanted), math.nan)
    scores = np.sort(scores)
    values = np.sort(values)
    middle = len(scores) // 2
    slopes = [(values[end] - values[middle]) / ((scores[end] - scores[middle]) or 1.0) for end in (0, -1)]
    beyond = np.minimum(wanted - scores[0], 0) * slopes[0] + np.maximum(wanted - scores[-1], 0) * slopes[1]
    return np.asarray(np.interp(wanted, scores, values) + beyond)


def likeness_of(guide: Guide | None, surface: Surface) -> dict[str, float]:
    """Return the correlation of each past episode's scores with this one's, by name, the most alike first."""
    if guide is None:
        return {}
    names = [episode.name for episode in guide.episodes]
    return dict(sorted(zip(names, surface.likeness(), strict=False), key=lambda pair: -pair[1]))


def trust_in_words(guide: Guide | None, trust: float, resembles: dict[str, float]) -> str:
    if guide is None:
        return "Nothing was carried over from history."
    words = f"Learned from {counted(len(guide.episodes), 'past episode')}. "
    words += f"The chance that this episode is like them is {min(trust, 0.99):.0%}."
    alike = [f"{name} ({likeness:.2f})" for name, likeness in resembles.items() if likeness > 0.3][:3]
    if alike:
        words += f" Its results go best with those of {', '.join(alike)}."
    elif resembles:
        words += " It resembles none of them so far."
    return words
