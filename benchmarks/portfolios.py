"""The shared portfolios as tasks: features, a target `y`, an exposure `e` and a `group`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import rsmtune as rt


def read(name):
    return rt.read_table(Path(os.environ["RSMTUNE_DATA"]) / "casdatasets-current" / f"{name}.rda")


def book(features, count, cost, exposure=1.0, group=None):
    """One portfolio's frequency, severity and pure premium, each as a family and a table."""
    table = features.reset_index(drop=True).assign(
        e=np.asarray(exposure, float) * np.ones(len(cost))
    )
    table["group"] = np.arange(len(table)) if group is None else pd.factorize(group)[0]
    count, cost = np.asarray(count, float), np.asarray(cost, float).clip(0)
    return {
        "frequency": ("poisson", table.assign(y=count)),
        "severity": ("gamma", table.assign(y=cost, e=count)[(cost > 0) & (count > 0)]),
        "pure premium": ("tweedie", table.assign(y=cost)),
    }


def australia():
    table = read("ausprivauto0405")
    features = table[["VehValue", "VehAge", "VehBody", "Gender", "DrivAge"]]
    return book(features, table.ClaimNb, table.ClaimAmount, table.Exposure)


def norway():
    table = read("norauto")
    features = table[["Male", "Young", "DistLimit", "GeoRegion"]]
    # The table holds the average cost of a policy's claims.
    return book(features, table.NbClaim, table.ClaimAmount * table.NbClaim, table.Expo)


def pricing_game():
    table, claims = read("pg17trainpol"), read("pg17trainclaim")
    policy = claims.id_client.astype(str) + "-" + claims.id_vehicle.astype(str)
    paid = claims.claim_amount[claims.claim_amount > 0].groupby(policy).agg(["size", "sum"])
    paid = paid.reindex(table.id_policy.astype(str), fill_value=0)
    features = table.drop(columns=table.filter(regex="^id_").columns)
    return book(features, paid["size"], paid["sum"], group=table.id_client)


def french_motor():
    table, claims = read("fremotor1prem0304a"), read("fremotor1sev0304a")
    claims = claims[claims.Payment > 0]
    paid = claims.Payment.groupby([claims.IDpol, claims.OccurDate.dt.year]).agg(["size", "sum"])
    paid = paid.reindex(
        pd.MultiIndex.from_arrays([table.IDpol, table.Year.astype(int)]), fill_value=0
    )
    features = table.drop(columns=table.filter(regex="^(Prem|IDpol)").columns)
    return book(features, paid["size"], paid["sum"], group=table.IDpol)


def wisconsin():
    fund = rt.load("LGPIF")
    features = fund.filter(regex="^Type|^(Coverage|lnDeduct|NoClaimCredit)BC$")
    return book(features, fund.FreqBC, fund.ClaimBC, group=fund.PolicyNum)


PORTFOLIOS = {
    "ausprivauto0405": australia,
    "norauto": norway,
    "pg17trainpol": pricing_game,
    "fremotor1": french_motor,
    "LGPIF": wisconsin,
}
