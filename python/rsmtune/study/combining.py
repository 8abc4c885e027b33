"""Joining studies: frequency times severity, and a sum of perils."""

import warnings
from collections.abc import Mapping
from math import inf
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from rsmtune.data.columns import as_table
from rsmtune.errors import InputError
from rsmtune.evaluation.products import tested_product
from rsmtune.pricing.combined import Peril
from rsmtune.pricing.perils import PerilTariffs
from rsmtune.pricing.product import product_of
from rsmtune.pricing.reading import names_tariff_file, read_tariff, tariff_of_table
from rsmtune.pricing.tariff import Tariff
from rsmtune.report import summaries
from rsmtune.search.loop import one_thread
from rsmtune.study.combination import Combination
from rsmtune.study.repeating import partition_of
from rsmtune.study.result import Result, load_result

_SAME_TEST_ROWS = (
    "Give both studies one `test_column`; or give both the same `claims`, `key` and `seed`, with "
    "`count_claims` for the frequency."
)


def combine(
    frequency: Any = None,
    severity: Any = None,
    *,
    perils: Mapping[str, Any] | None = None,
    table: Any = None,
    claims: Any = None,
    trend: float = 1.0,
    expenses: float = 1.0,
    allow_overlap: bool = False,
    out: str | Path | None = None,
) -> Combination:
    """Multiply a frequency by a severity, or add up perils, as one price with one tariff.

    Each part is a result of `tune`, `auto` or `revise`, or its folder; or a tariff, or its file.

    Parameters
    ----------
    frequency, severity
        A model of claim counts, and a gamma model of the cost of one claim.
    perils
        In their place, parts by name whose prices are added. A part may be an earlier product.
    table, claims
        The frequency study's own policies, and any single claims of the studies. With them, the
        product is tested on the rows that both studies held out.
    trend, expenses
        Stated factors on the base rate: 1.05 adds 5%. `evaluate` takes the trend as part of the
        expected cost, and leaves the expenses out.
    allow_overlap
        Join two studies, untested, although one learned from test rows of the other.
    out
        A new folder for the combination and its report.
    """
    for name, factor in (("trend", trend), ("expenses", expenses)):
        if isinstance(factor, bool) or not (isinstance(factor, Real) and 0 < factor < inf):
            raise InputError(f"`{name}` must be a positive factor, such as 1.05, not {factor!r}.")
    if claims is not None and table is None:
        raise InputError("`claims` serve to test the product, which needs the policies in `table`.")
    if perils is None and frequency is not None and severity is not None:
        parts = _opened(frequency, "`frequency`"), _opened(severity, "`severity`")
        found = {"": _product(*parts, table, claims, allow_overlap=allow_overlap)}
    elif perils is not None and frequency is None and severity is None:
        if table is not None:
            raise InputError("Each peril has test rows of its own, so their sum takes no `table`.")
        found = _perils(perils)
    else:
        raise InputError("`combine` takes either `frequency` and `severity`, or `perils`.")
    scaled = {name: each.scaled(float(trend), float(expenses)) for name, each in found.items()}
    combination = Combination(scaled)
    if out is not None:
        combination.save(out)
    return combination


def _opened(part: Any, what: str) -> Result | Peril:
    """A part as a study's result or, if it is none, as one price."""
    if isinstance(part, str | Path):
        path = Path(part).expanduser()
        part = read_tariff(path) if names_tariff_file(path) else load_result(path)
    if isinstance(part, pd.DataFrame):
        part = tariff_of_table(part)
    if isinstance(part, Result) and part.tariff is not None:
        return part
    if isinstance(part, Tariff):
        return Peril(
            (part.as_model,), part, ["It comes from rating tables, which were not tested."]
        )
    if isinstance(part, Combination) and "" in part.perils:
        return part.perils[""]
    if isinstance(part, Combination | PerilTariffs):
        raise InputError(f"{what} is a sum of perils already. Name each of those on its own.")
    raise InputError(f"{what} must be a result of `tune`, `auto` or `revise`, or a tariff.")


def _as_peril(part: Result | Peril) -> Peril:
    if isinstance(part, Peril):
        return part
    assert part.model is not None
    assert part.tariff is not None
    findings = summaries.findings_in_brief(part)
    # A recipe is not stored with its study, but the tables read the columns that go into it.
    model = part.tariff.as_model if part.study.get("prepared") else part.model
    coordinates = tuple(part.study["roles"].get("coordinates") or ())
    return Peril((model,), part.tariff, findings, part.notes, coordinates=coordinates)


def _perils(parts: Mapping[str, Any]) -> dict[str, Peril]:
    if not isinstance(parts, Mapping) or not parts:
        raise InputError("`perils` must give each peril's name with its study or tariff.")
    names = [str(name).strip() for name in parts]
    if not all(names) or len(set(map(str.casefold, names))) < len(names):
        raise InputError(f"Each peril needs a name of its own, unlike {list(parts)!r}.")
    perils = {
        name: _as_peril(_opened(part, f"The peril {name!r}"))
        for name, part in zip(names, parts.values(), strict=True)
    }
    # This refuses prices that do not add up.
    PerilTariffs({name: peril.tariff for name, peril in perils.items()})
    return perils


def _product(
    frequency: Result | Peril,
    severity: Result | Peril,
    table: Any,
    claims: Any,
    *,
    allow_overlap: bool,
) -> Peril:
    parts = {"Frequency": _as_peril(frequency), "Severity": _as_peril(severity)}
    counts, costs = parts.values()
    notes = [note for note in counts.notes if note in costs.notes]
    for name, part in parts.items():
        notes += [f"{name}: {note}" for note in part.notes if note not in notes]
    product = Peril(
        models=(*counts.models, *costs.models),
        tariff=product_of(counts.tariff, costs.tariff),
        findings=[f"{name}: {' '.join(part.findings)}" for name, part in parts.items()],
        notes=notes,
        coordinates=counts.coordinates or costs.coordinates,
    )
    ours, theirs = (getattr(part, "claim_rows", None) for part in (frequency, severity))
    is_same_table = ours and theirs and ours["counts"] == theirs["counts"]
    if is_same_table and ours != theirs and not (allow_overlap and table is None):
        raise InputError(
            "Each study learned from test rows of the other, so their product cannot be tested. "
            f"{_SAME_TEST_ROWS} With `allow_overlap` and no `table`, they are joined untested."
        )
    if table is None:
        return product
    if not (is_same_table and isinstance(frequency, Result) and isinstance(severity, Result)):
        raise InputError(
            "The two parts are not known to have held out the same claims, so the product cannot "
            f"be tested. Leave `table` out, or run them again. {_SAME_TEST_ROWS}"
        )
    if frequency.refitted or severity.refitted:
        raise InputError(
            "A study that was refitted has learned from the test rows, so the product cannot be "
            "tested. Leave `table` out."
        )
    return _tested(product, frequency, as_table(table), claims)


def _tested(product: Peril, frequency: Result, table: pd.DataFrame, claims: Any) -> Peril:
    model = product.model
    if model.target is None:
        raise InputError(
            "The product is tested on each policy's whole cost, but the severity was fitted to "
            "other amounts. Leave `table` out, or fit it to that cost with the count as `exposure`."
        )
    if model.key and claims is None:
        raise InputError("The severity had a table of `claims`, which the test needs too.")
    has_claims = frequency.study["arguments"]["key"] is not None
    # The studies' own notes have counted the values that the learning rows lack.
    with one_thread(), warnings.catch_warnings(action="ignore", category=UserWarning):
        partition = partition_of(frequency, table, claims if has_claims else None)
        return tested_product(product, partition, table, claims if model.key else None)
