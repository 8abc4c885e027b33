import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsmtune as rt
from rsmtune.doe.factors import Space, describe_factor, make_factor

FACTORS = st.one_of(
    st.builds(
        lambda a, b, log: rt.Real(a, a * b, log=log),
        st.floats(1e-6, 1e3),
        st.floats(1.1, 1e4),
        st.booleans(),
    ),
    st.builds(
        lambda a, b, log: rt.Integer(a, a + b, log=log),
        st.integers(1, 50),
        st.integers(1, 5000),
        st.booleans(),
    ),
    st.builds(
        lambda n, o: rt.Choice(list("abcdefg")[:n], ordered=o), st.integers(2, 7), st.booleans()
    ),
)


@given(FACTORS, st.floats(-3, 3))
def test_coding_round_trip(factor, coded):
    value = factor.decode(coded)
    assert factor.admit(value) == value
    assert factor.decode(factor.code(value)) == value
    assert factor.code(value) == pytest.approx(factor.settle(np.array(coded)), abs=1e-8)
    assert make_factor("x", describe_factor(factor)) == factor


def test_defaults_are_the_coded_centre():
    assert rt.Real(1e-3, 1e-1, log=True).default == 0.01
    assert rt.Integer(2, 8).default == 5
    assert rt.Real(-1, 1, default=0).default == 0
    assert rt.Choice(["a", "b", "c"], ordered=True).default == "b"


def test_hard_bounds_hold_beyond_the_region():
    factor = rt.Integer(10, 30, bounds=(1, 40))
    assert [factor.decode(x) for x in (-5, 1.5, 5)] == [1, 35, 40]


def test_an_idle_conditional_factor_stays_at_its_default():
    space = Space({"layers": rt.Integer(1, 3), "n3": rt.Integer(5, 15, when={"layers": 3})})
    assert space.decode(np.array([0.0, 1.0])) == {"layers": 2, "n3": 10}
    assert space.decode(np.array([1.0, 1.0])) == {"layers": 3, "n3": 15}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rt.Real(1, 1), "low < high"),
        (lambda: rt.Real(0, 1, log=True), "above zero"),
        (lambda: rt.Real(0, np.inf), "finite"),
        (lambda: rt.Real(0, 1, default=2), "from 0 to 1"),
        (lambda: rt.Integer(0.5, 3), "whole"),
        (lambda: rt.Choice("abc"), "distinct levels"),
        (lambda: rt.Choice(["a", "b"], out_of_range="wrap"), "ordered"),
        (lambda: Space({"x": (0, 1)}), "Real, Integer or Choice"),
        (lambda: Space({"x": rt.Real(0, 1, when={"y": [1]})}), "depends on 'y'"),
    ],
)
def test_bad_factors_are_refused(make, message):
    with pytest.raises(rt.InputError, match=message):
        make()
