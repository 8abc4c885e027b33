"""The default strategy with one idea taken out or put in, and the classical strategy."""

from dataclasses import replace

import numpy as np
from scipy import stats

from rsmtune.doe.quadratic import Quadratic
from rsmtune.search.classical import Classical
from rsmtune.search.sequential import Sequential
from rsmtune.search.surrogate import Observations, Surrogate

OFF = (-14.0, 0.0)


class QuadraticOnly(Sequential):
    """No smooth remainder."""

    prior = Sequential.prior._replace(curve=OFF, remainder=OFF)


class NoHeredity(Sequential):
    """All factors equally relevant."""

    prior = Sequential.prior._replace(relevance=(0.0, 0.0))


class NoWarp(Sequential):
    """The loss itself, not its shifted logarithm."""

    prior = Sequential.prior._replace(shift=(8.0, 0.0))


class Ranks(NoWarp):
    """Normal scores of the losses."""

    def fit(self):
        x, loss = self.observed()
        scores = stats.norm.ppf(stats.rankdata(loss) / (len(loss) + 1))
        return Surrogate.fit(Observations.of(self.space, x, scores), self.prior)


class TrustRegion(Sequential):
    """Proposals stay in a box around the best run, which shrinks as the budget is spent."""

    def explore(self, model, badness, rng):
        centre = model.data.x[np.argmin(model.predict(model.data.x)[0])]
        radius = 0.25 + self.remaining / self.budget

        def outside(x):
            return (np.abs(x - centre) * ~self.space.nominal).max(axis=1) > radius

        points = super().explore(model, lambda x: badness(x) + 1e6 * outside(x), rng)
        return points[~outside(points)]


class IOptimal(Sequential):
    """Runs that most reduce the prediction variance over the plausible minimisers."""

    def propose(self, model, count):
        ranked = self.explore(model, lambda x: np.subtract(*model.predict(x)), self.rng())
        pool = np.vstack([ranked[:40], ranked[40::8]])
        winners = model.draw_losses(pool, 200, self.rng()).argmin(axis=1)
        covariance, chosen = model.joint(pool)[1], []
        for _ in range(count):
            total = np.diag(covariance) + model.noise
            chosen.append(pick := np.argmax((covariance[winners] ** 2).sum(axis=0) / total))
            covariance = covariance - np.outer(covariance[pick], covariance[pick]) / total[pick]
        return pool[chosen]


class Convex(Sequential):
    """NCQS: go to the minimum of a quadratic that is made convex, and scatter around it."""

    def propose(self, model, count):
        x, k = model.data.x, len(self.space)
        z, (i, j) = stats.zscore(np.log(model.data.excess + 1)), np.triu_indices(k)
        terms = np.c_[np.ones(len(x)), x, x[:, i] * x[:, j]]
        weighted = terms.T * np.exp(-((x - x[z.argmin()]) ** 2).mean(axis=1))
        beta = np.linalg.solve(weighted @ terms + 0.1 * np.eye(terms.shape[1]), weighted @ z)
        curvature = np.zeros((k, k))
        curvature[i, j] = beta[k + 1 :]
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        bowl = Quadratic(0.0, beta[1 : k + 1], vectors * values.clip(min=0.05) @ vectors.T)
        lowest = bowl.lowest_in_box(-np.ones(k), np.ones(k))
        return (lowest + self.rng().normal(0, 0.2, (count, k))).clip(-1, 1)


class Homotopy(Sequential):
    """Follow the minimiser as the surface of the recent runs is blended into that of all."""

    def propose(self, model, count):
        half = len(self.runs) // 2
        recent = replace(model.data, x=model.data.x[half:], excess=model.data.excess[half:])
        local = Surrogate(recent, model.theta)

        def blend(share):
            return lambda x: (
                sum(w * m.to_loss(m.predict(x)[0]) for w, m in ((share, model), (1 - share, local)))
                / model.data.unit
            )

        path = [self.explore(model, blend(s), self.rng())[0] for s in np.linspace(0, 1, count)]
        # As in HomOpt, points near the best are perturbed, or the path would stand still.
        return (path + self.rng().normal(0, 0.15, np.shape(path))).clip(-1, 1)


class Cheap(Sequential):
    """Of twice as many proposals as needed, run the cheaper half."""

    def propose(self, model, count):
        if self.task.seconds is None:
            return super().propose(model, count)
        points = super().propose(model, 2 * count)
        return points[np.argsort(self.task.seconds(points))[:count]]


class FreePoints(Sequential):
    """Each run also shows its loss, with the same noise, at half its trees or epochs."""

    def fit(self):
        x, loss = self.observed()
        for j, name in enumerate(self.space):
            if name in ("epochs", "iterations", "num_iterations"):
                factor, half = self.space[name], x.copy()
                half[:, j] = [factor.code(run.trial.settings[name] / 2) for run in self.runs]
                inside = half[:, j] >= -1
                earlier = loss - self.task.truth(x) + self.task.truth(half)
                x, loss = np.vstack([x, half[inside]]), np.r_[loss, earlier[inside]]
        data = Observations.of(self.space, x, loss)
        return Surrogate.fit(data, self.prior, self.model.theta if self.model else None)


class NoProbes(Sequential):
    """The runs that would measure the sensitivity go to the refinement."""

    def batches(self):
        self.most_probes = 0
        return super().batches()


class SearchOnly(NoProbes):
    """No run goes to evidence: neither to the sensitivity, nor to the confirmation."""

    def confirmation_cost(self, _replicates):
        return 0

    def confirm(self, candidate, _replicates):
        yield from ()
        return candidate


def variant(kind, **options):
    def make(task, seed, budget):
        strategy = kind(task.space, seed, budget, **options)
        strategy.task = task
        return strategy

    return make


VARIANTS = {
    "rsmtune": variant(Sequential),
    "batch-1": variant(Sequential, batch_size=1),
    "batch-4": variant(Sequential, batch_size=4),
    "no-probes": variant(NoProbes),
    "search-only": variant(SearchOnly, batch_size=1),
    "quadratic-only": variant(QuadraticOnly),
    "no-heredity": variant(NoHeredity),
    "no-warp": variant(NoWarp),
    "ranks": variant(Ranks),
    "trust-region": variant(TrustRegion),
    "i-optimal": variant(IOptimal),
    "convex": variant(Convex),
    "homotopy": variant(Homotopy),
    "cheap": variant(Cheap),
    "free-points": variant(FreePoints),
    "classical": variant(Classical),
}
