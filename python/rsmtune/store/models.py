"""A model and its tariff as files: JSON, and each library's own format."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import rsmtune.models.registry  # noqa: F401 - this makes every built-in component known
from rsmtune.data.schema import Schema
from rsmtune.errors import reading
from rsmtune.models.component import load_component
from rsmtune.models.families import read_family
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Tables
from rsmtune.pricing.tariff import Tariff
from rsmtune.store.json_files import read_json, write_json

# Format 2 added the checksums, `longest_exposure`, `is_date`, `order`, the shares of a GLM's
# levels, a GLM's curves and further functions, and components that are rating tables.
MODEL_FORMAT = 2
# Format 2 added `claims`, `is_whole`, and a `schema` of their own for tables before a recipe.
TARIFF_FORMAT = 2


def write_model(model: Model, folder: Path) -> None:
    """Write a model to an empty folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, member in enumerate(model.members):
        member.save(folder / f"member-{number}")
    if model.base is not None:
        model.base.save(folder / "base")
    stored = {
        "family": model.family.to_stored(),
        "schema": model.schema.to_stored(),
        "members": [member.kind for member in model.members],
        "base": model.base.kind if model.base else None,
        "shift": model.shift,
        "exposure": model.exposure,
        "offset": model.offset,
        "baseline": model.baseline,
        "baseline_is_amount": model.baseline_is_amount,
        "loading": model.loading,
        "trend": model.trend,
        "expenses": model.expenses,
        "held": model.held,
        "longest_exposure": model.longest_exposure,
        "target": model.target,
        "weight": model.weight,
        "key": model.key,
        "counts_claims": model.counts_claims,
        "cap": model.cap,
        "excess_size": model.excess_size,
        "fitted_volume": model.fitted_volume,
        "checksums": {path.name: _checksum(path) for path in sorted(folder.iterdir())},
    }
    write_json(folder / "model.json", stored, MODEL_FORMAT)


def read_model(folder: Path, trusted: Sequence[str] = ()) -> Model:
    """Read a model of any format, or say which of its files is damaged."""
    stored = read_json(folder / "model.json", MODEL_FORMAT)
    for name, checksum in stored.get("checksums", {}).items():
        with reading(folder / name):
            if _checksum(folder / name) != checksum:
                raise ValueError("its contents have changed since it was written")
    with reading(folder / "model.json"):
        kinds, base = enumerate(stored["members"]), stored["base"]
        return Model(
            family=read_family(stored["family"]),
            schema=Schema.from_stored(stored["schema"]),
            members=tuple(
                load_component(kind, folder / f"member-{n}", trusted) for n, kind in kinds
            ),
            base=load_component(base, folder / "base", trusted) if base else None,
            shift=stored["shift"],
            exposure=stored["exposure"],
            offset=stored["offset"],
            baseline=stored["baseline"],
            baseline_is_amount=stored["baseline_is_amount"],
            loading=stored["loading"],
            trend=stored.get("trend", 1.0),
            expenses=stored.get("expenses", 1.0),
            held=stored["held"],
            longest_exposure=stored.get("longest_exposure"),
            target=stored.get("target"),
            weight=stored.get("weight"),
            key=tuple(stored.get("key", ())),
            counts_claims=stored.get("counts_claims", False),
            cap=stored.get("cap"),
            excess_size=stored.get("excess_size"),
            fitted_volume=stored.get("fitted_volume"),
        )


def _checksum(path: Path) -> str:
    # Version control may change the line ends of a text file.
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def write_tariff(tariff: Tariff, path: Path) -> None:
    """Write a tariff beside its model."""
    schema = tariff.model.schema.to_stored() if tariff.precedes_recipe else None
    write_json(path, tariff.tables.to_stored() | {"schema": schema}, TARIFF_FORMAT)


def read_tariff(path: Path, model: Model) -> Tariff:
    """Read the tariff of this model."""
    stored = read_json(path, TARIFF_FORMAT)
    with reading(path):
        tables = Tables.from_stored(stored)
        if stored.get("schema"):
            return Tariff.before_recipe(model, Schema.from_stored(stored["schema"]), tables)
        return Tariff(model, tables)
