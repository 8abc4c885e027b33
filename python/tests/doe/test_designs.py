from itertools import combinations

import numpy as np
import pytest

import rsmtune as rt
from support import shared_cases


def word_counts(design, longest):
    """How many products of 1, 2, ... columns are constant, from the matrix alone."""
    x = design.to_numpy()
    return [
        sum(
            abs(x[:, list(word)].prod(axis=1).mean()) == 1
            for word in combinations(range(x.shape[1]), size)
        )
        for size in range(1, longest + 1)
    ]


@pytest.mark.parametrize(
    ("factors", "resolution", "runs"),
    [
        (7, 3, 8),
        (8, 4, 16),
        (5, 5, 16),
        (8, 5, 64),
        (9, 5, 128),
        (11, 5, 128),
        (15, 3, 16),
        (15, 5, 256),
        (3, 5, 8),
    ],
)
def test_the_smallest_fraction_has_its_resolution(factors, resolution, runs):
    design = rt.factorial(factors, resolution=resolution)
    assert design.shape == (runs, factors)
    assert not any(word_counts(design, resolution - 1))


# Words of length 3, 4 and 5 in the catalogued minimum-aberration designs.
@pytest.mark.parametrize(
    ("factors", "runs", "pattern"),
    [
        (7, 32, [0, 1, 2]),
        (9, 16, [4, 14, 8]),
        (9, 32, [0, 6, 8]),
        (10, 32, [0, 10, 16]),
        (11, 32, [0, 25, 0]),
        (10, 64, [0, 2, 8]),
        (12, 64, [0, 6, 24]),
    ],
)
def test_fractions_have_minimum_aberration(factors, runs, pattern):
    assert word_counts(rt.factorial(factors, runs=runs), 5)[2:] == pattern


def test_aliases_of_a_half_fraction():
    chains = rt.aliases(rt.factorial(4, runs=8, center=2))
    assert chains["x1"] == []
    assert chains["x1:x2"] == ["x3:x4"]


def test_blocks_spare_main_effects_and_two_factor_interactions():
    design = rt.factorial(6, blocks=4, center=1, replicates=2)
    assert design.groupby("block").size().tolist() == [33] * 4
    for _, block in design.groupby("block"):
        x = block.drop(columns="block").to_numpy()
        assert not x.sum(axis=0).any()
        assert np.array_equal(x.T @ x, 32 * np.eye(6))


@shared_cases("designs")
def test_designs_equal_rsm(case, tolerance):
    design = getattr(rt, case["call"])(**case["arguments"]).drop(columns="block", errors="ignore")
    ours, theirs = (sorted(np.round(x, 10).tolist()) for x in (design.to_numpy(), case["points"]))
    np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_an_orthogonal_design_has_uncorrelated_squares():
    squares = rt.central_composite(4, alpha="orthogonal") ** 2
    np.testing.assert_allclose(squares.corr(), np.eye(4), atol=1e-12)


@pytest.mark.parametrize("factors", range(1, 31))
def test_definitive_screening_keeps_main_effects_clear(factors):
    x = rt.definitive_screening(factors).to_numpy()
    assert not (x.T @ x - np.diag(np.diag(x.T @ x))).any()
    assert not np.einsum("ni,nj,nk->ijk", x, x, x).any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rt.factorial(25), "limit"),
        (lambda: rt.factorial(0), "1 to 30"),
        (lambda: rt.factorial(5, runs=12), "power of two"),
        (lambda: rt.factorial(2, blocks=4), "confound a main effect"),
        (lambda: rt.central_composite(3, alpha="round"), "rotatable"),
        (lambda: rt.box_behnken(8), "3 to 7"),
    ],
)
def test_impossible_designs_are_refused(make, message):
    with pytest.raises(rt.InputError, match=message):
        make()


@shared_cases("growing")
def test_grown_designs_and_their_precision_equal_rsms(case, tolerance):
    made = []
    for step in case["steps"]:
        made = [getattr(rt, step["call"])(*made, **step["arguments"])]
    ours, theirs = (
        sorted(np.round(x, 9).tolist()) for x in (made[0].to_numpy(float), case["expected"])
    )
    np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_runs_are_shuffled_within_their_blocks_by_the_seed():
    standard = rt.factorial(4, blocks=2, center=1)
    first, again, other = (
        rt.factorial(4, blocks=2, center=1, randomize=True, seed=seed) for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert first.block.equals(standard.block)
    restored = first.sort_values(["block", "std_order"], ignore_index=True)
    assert restored.drop(columns="std_order").equals(standard)


def test_a_design_grows_without_losing_its_responses_or_leaving_its_bounds():
    cube = rt.factorial({"a": rt.Integer(2, 8), "b": rt.Real(0.1, 1, log=True)}, center=1)
    grown = rt.add_star(cube.assign(y=range(5)), center=1, randomize=True)
    assert grown.y[:5].tolist() == [0, 1, 2, 3, 4]
    assert grown.y[5:].isna().all()
    assert sorted(set(grown.a)) == [1, 2, 5, 8, 9]
    with pytest.raises(rt.InputError, match="outside its bounds"):
        rt.central_composite({"share": rt.Real(0.5, 1, bounds=(0, 1)), "b": (0, 1)})
    with pytest.raises(rt.InputError, match="no level at the coded value 0"):
        rt.factorial({"kind": ["a", "b"]}, center=1)
