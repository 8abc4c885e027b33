"""From freMTPL2freq and freMTPL2sev to a pure-premium tariff: python pure_premium.py [ROWS]."""

import sys

import rsmtune as rt

policies = rt.load("freMTPL2freq", cleaned=True).drop(columns="ClaimNb")
claims = rt.load("freMTPL2sev", edition="2017")
if len(sys.argv) > 1:
    policies = policies.sample(int(sys.argv[1]), random_state=0)

result = rt.auto(
    policies,
    "ClaimAmount",
    exposure="Exposure",
    claims=claims,
    key="IDpol",
    cap=0.995,
    monotone={"BonusMalus": "+"},
    models=["lightgbm", "gam"],
    budget=16,
    folds=1,
    refit=True,
    out="pure-premium",
)
print(result)
result.tariff.export("tariff.xlsx")

cost = claims.loc[claims.IDpol.isin(policies.IDpol), "ClaimAmount"].sum()
print(f"Premium over cost: {result.tariff.predict(policies).sum() / cost:.6f}")
