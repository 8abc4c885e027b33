"""The commands that price with a model or a tariff, or make another of it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsmtune.cli.application import app, name_report, open_result, plain_errors
from rsmtune.cli.flags import (
    Claims,
    Data,
    Folder,
    Source,
    Trusted,
    as_arguments,
    output_flags,
    pairs,
    reading_flags,
    with_flags,
)
from rsmtune.errors import InputError

TableOut = Annotated[Path, Option(help="The .csv, .tsv, .xlsx or .parquet file to write.")]


def _open_pricer(source: Path, trusted: list[str] | None) -> Any:
    """A study's result, or the rating tables in a file."""
    from rsmtune.pricing.reading import names_tariff_file, read_tariff

    return read_tariff(source) if names_tariff_file(source) else open_result(source, trusted)


def _extend(source: Path, data: str, out: Path, flags: dict[str, Any], kind: str) -> None:
    """Write a table's rows, in order and as they were typed, with one `kind` of further columns."""
    with plain_errors():
        from rsmtune.cli.scoring import write_scored

        result, overwrite = _open_pricer(source, flags.pop("trusted")), flags.pop("overwrite")
        rows = write_scored(result, data, as_arguments(flags), kind, out, overwrite=overwrite)
    print(f"Wrote {rows:,} rows to {out}.")


@app.command()
@with_flags(output_flags, reading_flags)
def predict(source: Source, data: Data, out: TableOut, **flags: Any) -> None:
    """Write a table's rows with a prediction, and with an exposure the annual rate too."""
    _extend(source, data, out, flags, "predictions")


@app.command()
@with_flags(output_flags, reading_flags)
def explain(source: Source, data: Data, out: TableOut, **flags: Any) -> None:
    """Write a table's rows with a base, factors, and the price that they multiply to."""
    _extend(source, data, out, flags, "explanations")


@app.command()
@with_flags(output_flags, reading_flags)
def evaluate(
    source: Source,
    data: Data,
    claims: Claims = None,
    peril: Annotated[str | None, Option(help="Which peril of a combination to judge.")] = None,
    out: Annotated[
        Path | None, Option(help="A folder for overall, segments and drift.csv.")
    ] = None,
    **flags: Any,
) -> None:
    """Give actual against expected, and drift, on later experience."""
    with plain_errors():
        from rsmtune.cli.scoring import coded_columns, write_tables
        from rsmtune.study_file import read_tables

        result, overwrite = _open_pricer(source, flags.pop("trusted")), flags.pop("overwrite")
        keys = as_arguments(flags | {"data": data, "claims": claims})
        keys["categorical"] = coded_columns(result)
        if peril and not hasattr(result, "perils"):
            raise InputError(f"{source} has no perils, so leave --peril out.")
        chosen = {"peril": peril} if peril else {}
        evaluation = result.evaluate(read_tables(keys), claims=keys.get("claims"), **chosen)
        print(evaluation)
        if out:
            write_tables(evaluation, out, overwrite=overwrite)


@app.command()
@with_flags(output_flags, reading_flags)
def dislocation(
    source: Source,
    data: Data,
    premium: Annotated[str, Option(help="The annual premium that is charged.", metavar="COL")],
    premium_is_amount: Annotated[
        bool, Option("--premium-is-amount", help="The premium is for the row's exposure.")
    ] = False,
    out: Annotated[Path | None, Option(help="A folder for changes and segments.csv.")] = None,
    **flags: Any,
) -> None:
    """Compare new prices with a renewal book's premiums, at equal totals and as charged."""
    with plain_errors():
        from rsmtune.cli.scoring import coded_columns, write_tables
        from rsmtune.study_file import read_tables

        result, overwrite = _open_pricer(source, flags.pop("trusted")), flags.pop("overwrite")
        keys = as_arguments(flags | {"data": data}) | {"categorical": coded_columns(result)}
        found = result.dislocation(read_tables(keys), premium, premium_is_amount=premium_is_amount)
        print(found)
        if out:
            write_tables(found, out, overwrite=overwrite)


@app.command()
@with_flags(output_flags)
def export(
    source: Source,
    out: Annotated[Path, Option(help="A .xlsx, .csv or .sql file.")],
    digits: Annotated[int | None, Option(help="Round the relativities to these decimals.")] = None,
    **flags: Any,
) -> None:
    """Write the model as a base rate and tables of relativities."""
    with plain_errors():
        opened = _open_pricer(source, flags["trusted"])
        tariff = opened if source.is_file() else getattr(opened, "tariff", None)
        if tariff is None:
            raise InputError(f"The study in {source} has no tariff; `tune` and `auto` make one.")
        tariff.export(out, overwrite=flags["overwrite"], digits=digits)
    print(f"{tariff if digits is None else tariff.rounded(digits)}. It is in {out}.")


@app.command()
@with_flags(reading_flags)
def revise(
    folder: Folder,
    edited: Annotated[Path, Argument(help="The study's exported tariff, with your edits.")],
    data: Annotated[str, Argument(help="The study's own table.")],
    out: Annotated[Path, Option(help="A new folder for the revised study.")],
    claims: Claims = None,
    trusted: Trusted = None,
    **flags: Any,
) -> None:
    """Hold a tariff's edits, fit its other cells again, and say what the edits cost."""
    with plain_errors():
        from rsmtune.pricing.reading import read_tariff
        from rsmtune.study import revision
        from rsmtune.study_file import read_tables

        result, tariff = open_result(folder, trusted), read_tariff(edited)
        keys = as_arguments(flags | {"data": data, "claims": claims})
        keys["categorical"] = _declared_categories(result)
        table = read_tables(keys)
        print(revision.revise(result, tariff, table, claims=keys.get("claims"), out=out))
    name_report(out)


def _declared_categories(result: Any) -> Any:
    """The columns that a study read as text, and that must be read so again."""
    return getattr(result, "study", {}).get("arguments", {}).get("categorical")


Part = Annotated[Path | None, Option(help="A study's folder, or a file of rating tables.")]


@app.command()
@with_flags(reading_flags)
def combine(
    out: Annotated[Path, Option(help="A new folder for the combination.")],
    data: Annotated[
        str | None, Argument(help="The frequency study's own table, to test the product on.")
    ] = None,
    frequency: Part = None,
    severity: Part = None,
    peril: Annotated[
        list[str] | None,
        Option(help="A peril's folder or file. Repeat it for each.", metavar="NAME=PATH"),
    ] = None,
    claims: Claims = None,
    trend: Annotated[float, Option(help="A stated factor on the base rate, such as 1.05.")] = 1,
    expenses: Annotated[float, Option(help="The same for expenses, which are no claims.")] = 1,
    allow_overlap: Annotated[
        bool, Option("--allow-overlap", help="Join studies that had other test rows, untested.")
    ] = False,
    trusted: Trusted = None,
    **flags: Any,
) -> None:
    """Multiply a frequency by a severity, or add up perils, as one tariff."""
    with plain_errors():
        from rsmtune.study import combining
        from rsmtune.study_file import read_tables

        counts, costs = (part and _open_pricer(part, trusted) for part in (frequency, severity))
        paths = pairs(peril or [], "peril", "=")
        if len(paths) < len(peril or []):
            raise InputError("Each --peril needs a name of its own.")
        perils = {name: _open_pricer(Path(path), trusted) for name, path in paths.items()}
        keys = as_arguments(flags | {"data": data, "claims": claims})
        keys["categorical"] = _declared_categories(counts)
        combination = combining.combine(
            counts,
            costs,
            perils=perils or None,
            table=None if data is None else read_tables(keys),
            claims=keys.get("claims"),
            trend=trend,
            expenses=expenses,
            allow_overlap=allow_overlap,
            out=out,
        )
    print(combination)
    name_report(out)
