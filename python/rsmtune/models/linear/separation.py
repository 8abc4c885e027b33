"""Rows for which maximum likelihood has no finite answer, such as a level without claims.

Such a level would be priced at nothing. Here the coefficients that the other rows determine keep
their maximum-likelihood values, and each direction that only such rows determine gets one claim's
worth of experience at the whole book's rate.
"""

import numpy as np
from scipy import sparse

from rsmtune.data.columns import Flags, Floats
from rsmtune.models.families import Family, Response
from rsmtune.models.linear.fisher import Design, maximise


def fit_with_credibility(
    design: Design, family: Family, response: Response, runaway: Flags, claim_weight: float
) -> tuple[Floats, Floats]:
    """The coefficients and the root of their covariance, given which rows ran away.

    `claim_weight` is the information that one claim carries, in the units of the weights.
    """
    size = design.blocks[0].shape[1]
    beta, root, no_penalty = np.zeros(size), np.zeros((size, 0)), np.zeros((size, size))
    beta[0] = flat = family.balance(response)
    weight = response.weight * ~runaway
    free = np.eye(size)
    if not runaway.all():
        fit = maximise(
            design, family, Response(response.y, weight, response.offset), no_penalty, beta
        )
        information = weight * family.information(fit.eta)
        beta, root = fit.beta, fit.solver.root(information, no_penalty)
        # Each dropped column, less the kept ones that make it up in the other rows.
        dropped = np.setdiff1d(np.arange(size), fit.solver.kept)
        free = free[:, dropped] - root @ (root.T @ design.gram(information)[:, dropped])
        free[np.abs(free) < 1e-8] = 0

    rows = sparse.vstack(design.blocks, format="csr")[np.flatnonzero(runaway)]
    directions = sparse.csr_array(rows @ sparse.csr_array(free))
    directions.data[np.abs(directions.data) < 1e-7] = 0
    own = response.take(np.flatnonzero(runaway))
    prior_eta = own.offset + flat
    information = family.information(prior_eta)
    no_penalty = np.zeros((free.shape[1],) * 2)
    inverse = np.linalg.pinv(Design([directions]).gram(own.weight * information), 1e-12, True)
    # The leverages of a level's rows add up to one, so this shares one claim among them.
    leverage = own.weight * information * (directions * (directions @ inverse)).sum(axis=1)
    prior_weight = claim_weight * leverage / information
    weight = own.weight + prior_weight
    y = (own.weight * own.y + prior_weight * family.mean(prior_eta)) / weight
    blended = Response(y, weight, own.offset + rows @ beta)
    fit = maximise(Design([directions]), family, blended, no_penalty, np.zeros(free.shape[1]))
    return beta + free @ fit.beta, np.hstack([root, free @ fit.root])
