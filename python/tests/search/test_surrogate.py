import numpy as np
from scipy.optimize import approx_fprime

import rsmtune as rt
from rsmtune.doe.factors import Space
from rsmtune.search.surrogate import Observations, Prior, Surrogate, prior_moments
from rsmtune.search.trials import Outcome, Run, Trial
from rsmtune.search.verdict import confirmed


def test_the_gradient_is_the_misfits():
    space = Space({"a": rt.Real(0, 1), "b": rt.Integer(1, 5), "c": rt.Choice(list("xyz"))})
    rng = np.random.default_rng(0)
    x = space.sample(25, rng)
    data = Observations.of(space, x, np.exp(x[:, 0] * x[:, 1]) + 0.1 * rng.normal(size=25))
    theta = prior_moments(Prior(), 3)[0] + rng.normal(0, 0.5, 11)
    numeric = approx_fprime(theta, lambda t: Surrogate(data, t).misfit, 1e-6)
    np.testing.assert_allclose(Surrogate(data, theta)._gradient(), numeric, rtol=1e-3, atol=1e-3)


def test_a_lucky_search_run_does_not_count_in_the_confirmation():
    default, lucky = {"x": 0}, {"x": 1}
    rows = [(default, "screening", 1.0), (default, "screening", 1.2), (lucky, "refinement", -9.0)]
    rows += [(lucky, "confirmation", 1.1), (lucky, "confirmation", 1.3)]
    runs = [
        Run(Trial(i + 1, s, stage), Outcome((loss,))) for i, (s, stage, loss) in enumerate(rows)
    ]
    best, gain = confirmed(runs, lucky, default)
    assert best == default
    np.testing.assert_allclose(
        [gain.estimate, gain.conf_high], [-0.1, -0.1 + 4.3027 * 0.02**0.5], rtol=1e-4
    )
