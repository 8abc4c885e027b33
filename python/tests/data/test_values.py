"""A column's type comes from its values, however they are written."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rsmtune as rt
from support import portfolio, prepared, with_cell

DAYS = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(np.arange(3000) * 7 % 900, "D"))
SINCE_1970 = (DAYS - pd.Timestamp(0)).dt.days.to_numpy(float)
AMOUNTS = pd.Series(np.random.default_rng(0).integers(-2000, 9000, 3000) / 2)


@pytest.fixture(params=["frame", "file"])
def feature(request, tmp_path):
    """How a study reads a column, given in a frame or saved to a file."""

    def read(column):
        table = portfolio().assign(x=column)
        if request.param == "file":
            table.to_csv(tmp_path / "t.csv", index=False)
            table = rt.read_table(tmp_path / "t.csv")
        return prepared(table).portfolio.features.x

    return read


@pytest.mark.parametrize(
    "form",
    [
        "%d%b%Y",
        "%d%b%Y:00:00:00",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d %B %Y",
        "%a, %d %b %Y",
        "%a %b %d 00:00:00 %Y",
        "%d de %B de %Y",
        "%Y\u5e74%m\u6708%d\u65e5",
        "%m/%d/%y",
        "%Y-%m-%dT01:00:00+01:00",
        "%m/%d/%Y 12:00 AM",
        "%Y-%m-%d 00:00:00 UTC",
    ],
)
def test_dates_are_days_in_any_usual_form(feature, form):
    np.testing.assert_array_equal(feature(DAYS.dt.strftime(form).str.upper()), SINCE_1970)


@pytest.mark.parametrize("word", ["NA", "NULL", "n/a", "NaT", "#N/A"])
def test_a_word_for_missing_is_a_gap_among_dates_and_numbers(feature, word):
    gap = np.arange(3000) == 7
    dates = feature(with_cell(DAYS.dt.strftime("%Y-%m-%d"), word))
    np.testing.assert_array_equal(dates, np.where(gap, np.nan, SINCE_1970))
    np.testing.assert_array_equal(feature(with_cell(AMOUNTS, word)), AMOUNTS.mask(gap))


@pytest.mark.parametrize(
    "write",
    [
        "CHF {:,.2f}".format,
        "{:.1f} EUR".format,
        "{:.1f} kW".format,
        "{:.1f}kW".format,
        "{:.1f} km/h".format,
        lambda x: f"{x:.1f}".replace("-", "\u2212"),
        lambda x: f"({-x})" if x < 0 else str(x),
    ],
)
def test_numbers_are_read_with_their_signs_and_units(feature, write):
    np.testing.assert_array_equal(feature(AMOUNTS.map(write)), AMOUNTS)


def test_a_dash_for_the_cents_is_no_minus_and_shows_the_decimal_mark(feature):
    euros = pd.Series(np.random.default_rng(0).integers(1000, 8000, 3000))
    written = euros.map("\u20ac {:,}".format).str.replace(",", ".") + ",-"
    np.testing.assert_array_equal(feature(written), euros)


@pytest.mark.parametrize("codes", [["2WD", "4WD"], ["1st", "2nd", "3rd", "4th"], ["7a", "8a"]])
def test_codes_that_start_with_a_digit_stay_as_they_are(feature, codes):
    assert list(feature(np.resize(codes, 3000)).cat.categories) == codes


def test_durations_and_periods_are_days(feature):
    lengths = np.arange(3000) % 70
    np.testing.assert_array_equal(feature(pd.to_timedelta(lengths, "D")), lengths)
    np.testing.assert_array_equal(feature(pd.to_timedelta(lengths, "h")), lengths / 24)
    for frequency in ("M", "Q"):
        periods = DAYS.dt.to_period(frequency)
        starts = (periods.dt.start_time - pd.Timestamp(0)).dt.days
        np.testing.assert_array_equal(feature(periods), starts)


def test_months_as_excel_shows_them_are_their_first_days(feature):
    firsts = DAYS.dt.to_period("M").dt.start_time
    np.testing.assert_array_equal(
        feature(DAYS.dt.strftime("%b-%y")), (firsts - pd.Timestamp(0)).dt.days
    )


def test_an_open_ended_date_is_a_late_one(feature):
    for dates, end in ((DAYS.astype(str), "9999-12-31"), (DAYS.dt.date, datetime.date.max)):
        assert feature(with_cell(dates, end))[7] == 2_932_896


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (with_cell(DAYS.astype(str), "soon"), r"dates and text.*row 8 \(soon\)"),
        (with_cell(DAYS.astype(str), "2021-02-30"), "dates and text.*row 8"),
        (with_cell(AMOUNTS, "#DIV/0!"), "numbers and text.*row 8"),
        (with_cell(np.arange(3000) % 9, "five"), "numbers and text.*row 8"),
        (with_cell(["a", "b"] * 1500, "#REF!"), "spreadsheet's error value: row 8"),
        (np.where(AMOUNTS > 2000, "EUR ", "CHF ") + AMOUNTS.astype(str), "numbers and text"),
        (
            pd.Series(pd.date_range("1925", periods=3000, freq="10D")).dt.strftime("%d-%b-%y"),
            "century",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_and_never_becomes_levels(feature, column, message):
    with pytest.raises(rt.InputError, match=message):
        feature(column)


def test_one_padded_number_is_a_number_but_padded_codes_are_codes(feature):
    assert feature(with_cell(portfolio().Age, "045"))[7] == 45
    assert "07" in feature([f"{i % 60:02}" for i in range(3000)]).cat.categories
    assert len(feature([f"Zone {i % 40}" for i in range(3000)]).cat.categories) == 40


def test_other_dates_settle_day_against_month():
    firsts = DAYS.dt.to_period("M").dt.start_time
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        table = portfolio().assign(start=firsts.dt.strftime(form), end=DAYS.dt.strftime(form))
        read = prepared(table).portfolio.features.start
        np.testing.assert_array_equal(read, (firsts - pd.Timestamp(0)).dt.days)


def test_dates_and_their_serial_numbers_are_not_mixed_up():
    dates, serials = pd.DataFrame({"x": DAYS}), pd.DataFrame({"x": SINCE_1970 + 25_569})
    for fitted, given in ((dates, serials), (serials, dates)):
        with pytest.raises(rt.InputError, match="'x' holds .* serial numbers"):
            rt.GLM().fit(fitted, portfolio().ClaimNb).predict(given)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fitted", [(True, False), (1, 0), ("Yes", "No"), ("Y", "N")])
def test_true_one_and_yes_are_one_value(fitted):
    table = portfolio()
    model = rt.GLM().fit(
        pd.DataFrame({"x": np.where(table.Zone == "north", *fitted)}), table.ClaimNb
    )
    expected = model.predict(pd.DataFrame({"x": fitted}))
    assert expected[0] > 2 * expected[1]
    for given in ((True, False), (1.0, 0.0), ("yes", "no"), ("TRUE", "FALSE")):
        np.testing.assert_array_equal(model.predict(pd.DataFrame({"x": given})), expected)


def test_a_sex_of_f_is_not_false():
    table = portfolio()
    model = rt.GLM().fit(
        pd.DataFrame({"x": np.where(table.Zone == "north", "F", "M")}), table.ClaimNb
    )
    with pytest.warns(UserWarning, match="not met in training"):
        model.predict(pd.DataFrame({"x": [0]}))


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_arrow_and_polars_tables_go_by_name(convert):
    table = portfolio().assign(Start=DAYS, Zone=lambda t: t.Zone.astype("category"))
    x = table[["Age", "Zone", "Start"]]
    model = rt.GLM().fit(convert(x), convert(table)["ClaimNb"])
    expected = rt.GLM().fit(x, table.ClaimNb).predict(x)
    np.testing.assert_array_equal(model.predict(convert(x[["Start", "Zone", "Age"]])), expected)
    assert (
        prepared(convert(table)).portfolio.fingerprint() == prepared(table).portfolio.fingerprint()
    )
    runs = rt.central_composite(2).eval("y = x1 + x2**2")
    fit = rt.fit_surface(convert(runs), order=2)
    np.testing.assert_allclose(fit.predict(convert(runs)), runs.y, atol=1e-12)
    assert rt.aliases(convert(rt.factorial(3))) == rt.aliases(rt.factorial(3))
