"""Named public data sets: where they come from, which edition they are, and their cleaning."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from rsmtune.errors import InputError, SetupError
from rsmtune.io.rfiles import read_r_file, read_r_package

Edition = Literal["2017", "current"]
Installed = Callable[[str], pd.DataFrame | None]
MIRROR = "https://raw.githubusercontent.com"
_2017 = "dutangc/CASdatasets/9aa07b9d7f07c6d877674decc95503bf1f0fd8c5/pkg/data"
_CURRENT = "dutangc/CASdatasets/dbac69aca3dc8dc872a744e20b94c60c06cbd440/data"
_ASSESSOR = "jhlee1408/assessor/f25a700a6091379ba1bcb72df1cda2553bb4b75e/data"


@dataclass(frozen=True)
class Release:
    """One edition of a data set: its row count, which identifies it, and its pinned file."""

    rows: int
    folder: str | None = None
    sha256: str | None = None


RELEASES = {
    "freMTPL2freq": {
        "2017": Release(
            678_013, _2017, "c25f669e9ba6b639899fccace84a9e81e923bce0ddcc3d5ef79728bf889a6802"
        ),
        "current": Release(677_991),
    },
    "freMTPL2sev": {
        "2017": Release(
            26_639, _2017, "b83844e069893e3e9e96e4617a50da4537d674bd03b2a53d77696ce859e49401"
        ),
        "current": Release(
            26_444, _CURRENT, "78e6e5016ae046603b37e88ff8ad8ca327f5d59f827c1f75d140388de09b14b3"
        ),
    },
    "ausprivauto0405": {
        "current": Release(
            67_856, _CURRENT, "c8aeabd0b75e16a2b9a7452cfb3e8e2b3ec36a27171d35c2862bc8278777461c"
        ),
    },
    "fremotor1prem0304a": {
        "current": Release(
            51_949, _CURRENT, "01fc33a08b250e8dfcbb8e4caf146142b9cb869ed038ec94b83535e7610e245e"
        ),
    },
    "fremotor1sev0304a": {
        "current": Release(
            9246, _CURRENT, "84f1f743ddb8af347b22bf53510da1e0ae363326751b981cbf547dc98e6ff648"
        ),
    },
    "LGPIF": {
        "current": Release(
            5677, _ASSESSOR, "6264458e488c90b037942654354a8cae69ef193973264264a4b86bf9063f9ebb"
        ),
    },
}


def load(
    name: str,
    *,
    cleaned: bool = False,
    edition: Edition | None = None,
    folder: str | Path | None = None,
    installed: Installed | None = None,
) -> pd.DataFrame:
    """Load a public data set by name.

    The sources are tried in order: the folder ``RSMTUNE_DATA`` and its subfolders, an installed
    CASdatasets through rpy2, and a pinned, checksummed download. The source and edition are
    printed to standard error and kept in the frame's ``attrs``.

    Parameters
    ----------
    name
        ``"freMTPL2freq"``, ``"freMTPL2sev"``, ``"ausprivauto0405"``, ``"fremotor1prem0304a"``,
        ``"fremotor1sev0304a"``, ``"LGPIF"``, or any data set of an installed CASdatasets (Dutang
        and Charpentier).
    cleaned
        Give the 678,007 policies of Wüthrich and Merz, from the 2017 edition: claims recounted
        from freMTPL2sev, policies with more than five deleted, exposure capped at one year.
    edition
        ``"2017"``, which published benchmarks use, or ``"current"``. By default the first
        source that has either is used, and 2017 where it has both.
    folder
        A folder to use in place of ``RSMTUNE_DATA``.
    installed
        A reader of the installed package in place of rpy2, for use from R itself.
    """
    if edition not in (None, "2017", "current"):
        raise InputError(f"`edition` must be '2017' or 'current', not {edition!r}.")
    if cleaned and (name != "freMTPL2freq" or edition == "current"):
        raise InputError("`cleaned` applies only to the 2017 edition of freMTPL2freq.")
    editions = list(RELEASES.get(name, ["current"]))
    if edition not in (None, *editions):
        raise InputError(f"{name} has no {edition} edition.")
    wanted: list[str] = ["2017"] if cleaned else [edition] if edition else editions
    folder = os.environ.get("RSMTUNE_DATA") if folder is None else folder
    if name in RELEASES:
        table, source, found = _find(name, wanted, folder, installed)
    else:
        table, source, found = _unlisted(name, installed), "the installed CASdatasets", "current"
    if cleaned:
        table = clean_frequency(table, _find("freMTPL2sev", wanted, folder, installed)[0])
    table.attrs = {"source": source, "edition": found}
    state = ", cleaned" if cleaned else ""
    print(f"{name}: {len(table):,} rows, {found} edition{state}, from {source}", file=sys.stderr)
    return table


def clean_frequency(policies: pd.DataFrame, claims: pd.DataFrame) -> pd.DataFrame:
    """Apply the cleaning of Wüthrich and Merz."""
    counts = policies["IDpol"].map(claims["IDpol"].value_counts()).fillna(0).astype("int64")
    policies = policies.assign(ClaimNb=counts, Exposure=policies["Exposure"].clip(upper=1.0))
    return policies[counts <= 5].reset_index(drop=True)


def _unlisted(name: str, installed: Installed | None) -> pd.DataFrame:
    unknown = f"Unknown data set {name!r}: it is none of {', '.join(RELEASES)}, and"
    try:
        table = installed(name) if installed else read_r_package(name, "CASdatasets")
    except SetupError as error:
        raise InputError(f"{unknown} {error}.") from error
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{unknown} no installed CASdatasets holds such a table.")
    return _tidy(table)


def _find(
    name: str, editions: list[str], folder: str | Path | None, installed: Installed | None
) -> tuple[pd.DataFrame, str, str]:
    by_rows = {RELEASES[name][edition].rows: edition for edition in editions}
    tried = []
    if folder:
        paths = sorted(Path(folder).expanduser().glob(f"**/{name}.rda"))
        # A path that names the wanted edition is read first, which usually saves a read.
        found = {}
        for path in sorted(paths, key=lambda path: editions[0] not in path.parent.name):
            table = read_r_file(path)
            if len(table) in by_rows:
                found[by_rows[len(table)]] = table
            if editions[0] in found:
                break
        for edition in editions:
            if edition in found:
                return _tidy(found[edition]), "the RSMTUNE_DATA folder", edition
    tried.append(f"RSMTUNE_DATA ({folder or 'not set'}) has no {name}.rda of that edition")
    try:
        packaged = installed(name) if installed else read_r_package(name, "CASdatasets")
        if packaged is not None and len(packaged) in by_rows:
            source = "the installed CASdatasets" + ("" if installed else ", through rpy2")
            return _tidy(packaged), source, by_rows[len(packaged)]
        tried.append("no installed CASdatasets has that edition")
    except SetupError as error:
        tried.append(str(error))
    try:
        return _tidy(read_r_file(download(name, editions[0]))), "a pinned download", editions[0]
    except SetupError as error:
        tried.append(str(error))
    raise SetupError(
        f"Cannot get {name} ({' or '.join(editions)} edition): {'; '.join(tried)}. "
        f"Put {name}.rda in a folder and set RSMTUNE_DATA to it."
    )


def download(name: str, edition: str) -> Path:
    """Fetch a pinned file into the user's cache, unless it is there, and check its hash."""
    import pooch

    release = RELEASES[name][edition]
    if release.folder is None:
        raise SetupError("this edition has no pinned download")
    mirror = os.environ.get("RSMTUNE_MIRROR", MIRROR)
    cache = os.environ.get("RSMTUNE_CACHE") or pooch.os_cache("rsmtune")
    url = f"{mirror}/{release.folder}/{name}.rda"
    try:
        return Path(pooch.retrieve(url, release.sha256, f"{name}.rda", Path(cache) / edition))
    except (OSError, ValueError) as error:
        raise SetupError(f"the download failed ({error})") from error


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Give every source and edition the same column types."""
    # The current freMTPL2freq stores IDpol as a factor, one of whose labels is "1e+05".
    if "IDpol" in table:
        numbers = pd.to_numeric(table["IDpol"].astype(object), errors="coerce")
        table = table.assign(IDpol=numbers if (numbers % 1 == 0).all() else table["IDpol"])
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            continue
        if not pd.api.types.is_numeric_dtype(column):
            table[name] = column.astype(str).where(column.notna()).astype("category")
        elif (column % 1 == 0).all():
            table[name] = column.astype("int64")
    return table
