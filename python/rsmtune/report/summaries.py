"""Results in a few readable lines."""

from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any

import pandas as pd

from rsmtune.findings import FactorialFindings, Findings, SearchFindings
from rsmtune.pricing.tariff import own_tariff

_VERDICTS = {
    "improved": "the recommended setting beats the default",
    "no_gain": "tuning brought no gain worth having",
    "inconclusive": "a gain over the default setting is neither shown nor ruled out",
}
_RIVALS = {
    "baseline": "the tariff in force",
    "glm": "the GLM",
    "frequency": "its frequency alone",
    "null": "a flat rate",
}
_PLACES = ("first", "second", "third", "fourth")
_EFFECTS_SHOWN, _EDITS_SHOWN = 5, 12


def number(value: Any, digits: int = 4) -> str:
    """A value for reading."""
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _setting(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={number(value)}" for name, value in settings.items())


def interval(estimate: Any, low: Any, high: Any) -> str:
    """An estimate with its interval, where it has one."""
    if pd.isna(estimate):
        return "unknown"
    return f"{estimate:+.3g}" + ("" if pd.isna(low) else f" ({low:+.3g} to {high:+.3g})")


def _effect_lines(effects: pd.DataFrame) -> list[str]:
    width = max(map(len, effects["term"]), default=0)
    rows = effects[["term", "estimate", "conf_low", "conf_high"]].to_numpy()
    return [f"  {term:<{width}}  {interval(*values)}" for term, *values in rows]


def listed(names: Sequence[str]) -> str:
    """Names as a sentence lists them."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _standing(gain: float, low: float, high: float) -> str:
    if low > 0 or high < 0:
        return "clearly beats {}" if gain > 0 else "is clearly worse than {}"
    if gain == 0:
        return "equals {}"
    return "is ahead of {} within the noise" if gain > 0 else "is behind {} within the noise"


def ranking(gains: pd.DataFrame, subject: str = "model") -> str:
    """The model's place among its rivals, from their rows of the comparisons. Bad news is first."""
    standings: dict[str, list[str]] = {}
    for rival, *gain in gains.sort_values("gain", kind="stable").itertuples():
        standings.setdefault(_standing(*gain), []).append(_RIVALS[rival])
    place = _PLACES[int((gains["gain"] < 0).sum())]
    clauses = [standing.format(listed(names)) for standing, names in standings.items()]
    rank = f"On the test rows the {subject} ranks {place} of {len(gains) + 1}"
    return f"{rank}: it {'; it '.join(clauses)}."


def headlines(result: SearchFindings) -> list[str]:
    """How the model ranks on the test rows, where there are any; and the verdict on the tuning."""
    gains = result.comparisons.set_index("against")
    rivals = gains[gains.index.isin(list(_RIVALS))]
    meaning = _VERDICTS[result.verdict] if result.default else "nothing was varied"
    better = [_RIVALS[rival] for rival in rivals.index[rivals["gain"] < 0]]
    if better and result.verdict == "improved":
        meaning += f", but not {listed(better)}"
    verdict = f"Verdict: {result.verdict} ({meaning})."
    if result.edits is not None:
        gain, low, high = gains.loc["unedited"]
        # Subtracting from zero shows no cost as +0, where a change of sign would give -0.
        verdict = f"The edits cost {interval(0 - gain, 0 - high, 0 - low)} in test deviance."
    return [ranking(rivals), verdict] if len(rivals) else [verdict]


def findings_in_brief(result: SearchFindings) -> list[str]:
    """What a reader of a combination must know of one of its studies."""
    ranked, *_, verdict = headlines(result)
    lines = [ranked] if result.edits is None else [ranked, verdict]
    return lines + _held_lines(result)


def evidence_lines(result: SearchFindings) -> list[str]:
    """The factors that matter, the changes that made the gain, and any clear interaction."""
    rises = result.sensitivity.sort_values("estimate", ascending=False, kind="stable")
    matters, lines = rises["matters"].astype(bool), []
    if matters.any():
        lines.append("What matters, as the most that the loss rises when one factor alone moves:")
        lines += _effect_lines(rises[matters].rename(columns={"factor": "term"}))
        if not matters.all():
            lines.append(f"Not shown to matter: {', '.join(rises['factor'][~matters])}.")
    elif len(rises):
        lines.append(
            "No factor is shown to matter: within these ranges, the loss is flat or noisy."
        )
    made = result.changes[result.changes["conf_low"] > 0]
    if len(made):
        moves = [
            f"{name} from {number(result.default[name])} to {number(result.best[name])}"
            for name in made["factor"]
        ]
        lines.append("The changes from the default that made the gain:")
        lines += _effect_lines(made.assign(term=moves, estimate=made["gain"]))
    elif len(result.changes):
        lines.append("No single change from the default is shown to have made a gain.")
    effects = result.effects
    clear = effects[(effects["conf_low"] > 0) | (effects["conf_high"] < 0)]
    clear = clear[~clear["term"].isin(rises["factor"])]
    if len(clear):
        clear = clear.sort_values("estimate", key=abs, ascending=False).head(_EFFECTS_SHOWN)
        lines += ["Clear effects on the loss, high minus low:", *_effect_lines(clear)]
    return lines


def edit_lines(edits: pd.DataFrame) -> list[str]:
    """What a revision changed."""
    meanings = {"bands": "has other bands", "removed": "was removed"}
    lines = [
        f"  {row.table} {meanings[row.change]}"
        if row.change in meanings
        else f"  {row.table}{'' if pd.isna(row.band) else f' {row.band}'} is held at "
        f"{number(row.after)}, from {number(row.before)}"
        for row in edits.head(_EDITS_SHOWN).itertuples()
    ]
    if len(edits) > _EDITS_SHOWN:
        lines.append(f"  and {len(edits) - _EDITS_SHOWN:,} more, which `edits` lists")
    return (
        ["The edits, around which the other cells were fitted:", *lines]
        if lines
        else ["Nothing was edited."]
    )


def members_line(result: SearchFindings) -> str:
    """What the final model of `auto` is made of."""
    assert result.ensemble is not None
    members = (f"{row.weight:.2f} {row.model}" for row in result.ensemble.itertuples())
    return f"Final model: {' + '.join(members)}."


def pricing_lines(result: SearchFindings) -> list[str]:
    """Totals, audits, and what the constraints and the rating tables cost."""
    review, gains = result.review, result.comparisons.set_index("against")
    ratios = map(number, (result.actual_over_expected, result.test_actual_over_expected))
    lines = ["Actual over expected: {} on the fitted rows, {} on the test rows.".format(*ratios)]
    lines += _audit_lines(review["actual_expected"].query("role == 'audit'"))
    if "unconstrained" in gains.index:
        gain, low, high = gains.loc["unconstrained"]
        lines.append(
            f"The monotone constraints cost {interval(-gain, -high, -low)} in test deviance."
        )
    losses = review["metrics"].set_index("of")["deviance"]
    kept = [
        f"{(losses[rival] - losses['rating_tables']) / (losses[rival] - losses['model']):.0%} "
        f"of the gain over the {name}"
        for rival, name in (("null", "null model"), ("glm", "GLM"))
        if gains.loc[rival, "conf_low"] > 0
    ]
    shares = f", which keeps {' and '.join(kept)}" if kept else ""
    is_own = result.model and own_tariff(result.model)
    # Behind a recipe that mixes columns, even a tariff's tables are fitted to its scores.
    if is_own and result.tariff and isclose(losses["rating_tables"], losses["model"], rel_tol=1e-4):
        lines.append(f"The model is its rating tables: {result.tariff.size}.")
    else:
        lines.append(f"As rating tables it scores {number(losses['rating_tables'], 6)}{shares}.")
        if "tables_apart" in review:
            apart = review["tables_apart"].iloc[0]
            lines.append(
                f"The tables price a test policy {apart['median']:.1%} away from the model at the "
                f"median, and {apart['over_10']:.0%} of them more than 10% away."
            )
    if result.sizes is not None:
        # At most six sizes, the largest among them.
        shown = result.sizes.iloc[:: -(len(result.sizes) // 6 + 1)].iloc[::-1]
        points = (f"{row.cells:,.0f}: {number(row.deviance, 5)}" for row in shown.itertuples())
        lines.append(f"A tariff's validation deviance by its cells: {'; '.join(points)}.")
    return lines + model_lines(result)


def _audit_lines(audited: pd.DataFrame) -> list[str]:
    return [
        f"  By {name}: {', '.join(f'{row.band} {row.ratio:.3f}' for row in bands.itertuples())}"
        for name, bands in audited.groupby("column", sort=False)
    ]


def model_lines(result: Findings) -> list[str]:
    """What the prices carry and hold, read from the model that is handed over."""
    lines, model = [], result.model
    if model and model.loading != 1:
        lines.append(
            f"Prices carry a loading of {model.loading:.4f} for the cost that was not fitted."
        )
    return lines + _held_lines(result)


def _held_lines(result: Findings) -> list[str]:
    lines, model = [], result.model
    if model and model.held:
        lines.append(f"Prices hold {_setting(model.held)}.")
    if result.refitted:
        lines.append(
            "The stored model was then refitted to all rows; test figures are from before."
        )
    return lines


def factorial_lines(result: FactorialFindings) -> list[str]:
    """The audits, and what the prices carry and hold."""
    audits = [] if result.audit is None else ["Actual over expected:", *_audit_lines(result.audit)]
    return audits + model_lines(result)


def known_gains(comparisons: pd.DataFrame) -> dict[str, str]:
    """By rival, the gain with its interval, for reading."""
    known = comparisons.dropna(subset="gain")
    return {name: interval(*values) for name, *values in known.to_numpy()}


def _search_lines(result: SearchFindings) -> list[str]:
    """The best setting, and the runs that found it."""
    runs, gains = result.runs, known_gains(result.comparisons)
    dropped = int((runs["status"] == "dropped").sum())
    failed = int((runs["status"] != "ok").sum()) - dropped
    is_default = result.best == result.default
    lines = []
    if result.ensemble is not None and len(result.ensemble) > 1:
        lines.append(f"Best: {result.best['model']} of {len(result.ensemble)} members.")
    elif result.best:
        lines.append(f"Best{' (the default)' * is_default}: {_setting(result.best)}")
    if result.cheapest != result.best:
        lines.append(f"As good, and cheaper: {_setting(result.cheapest)}")
    lines.append("1 run" if len(runs) == 1 else f"{len(runs)} runs")
    if dropped:
        lines[-1] += f", {dropped} dropped after one fold"
    if failed:
        lines[-1] += f", {failed} failed"
    if "confirmation" in gains:
        noise = "unknown" if result.noise is None else number(result.noise, 2)
        lines[-1] += f"; seed noise {noise}; gain on fresh seeds {gains['confirmation']}."
    elif "resamples" in gains:
        lines[-1] += f"; gain on resamples that did not choose {gains['resamples']}."
    elif result.leaderboard is not None:
        lines[-1] += f". Leaderboard, by validation {result.study['objective']}:"
        lines += [f"  {r.model:<9} {r.score:.6g}" for r in result.leaderboard.itertuples()]
        lines.append(members_line(result))
    return lines


def describe_result(result: SearchFindings) -> str:
    """The summary of `tune`, `auto`, `minimize` or `revise`."""
    test, gains, edits = result.test, known_gains(result.comparisons), result.edits
    lines = headlines(result) + (_search_lines(result) if edits is None else edit_lines(edits))
    if test:
        lines.append(
            f"Test rows, {result.model and result.model.family} deviance, "
            "and the model's gain with its 95% interval:"
        )
        for name, loss in test.items():
            lines.append(f"  {name:<8}  {number(loss, 6):<10}  {gains.get(name, '')}".rstrip())
        lines += pricing_lines(result)
    return "\n".join([*lines, *(evidence_lines(result) if edits is None else ()), *result.notes])


def describe_factorial(result: FactorialFindings) -> str:
    """The summary of `factorial_cv`."""
    decision, metric = result.decision, result.metric
    last = decision[decision["round"] == decision["round"].max()]
    lines = [
        f"Factorial cross-validation: {len(result.runs)} settings "
        f"on {result.scores['fold'].nunique()} folds.",
        f"Effects on {metric}, high minus low, with joint 95% intervals:",
        *_effect_lines(result.effects),
        "Decision:",
        *(
            f"  {name} ({number(low)} to {number(high)}): {move}"
            for name, low, high, move in last[["factor", "low", "high", "move"]].to_numpy()
        ),
        f"Best: {_setting(result.best)}",
    ]
    if result.test:
        lines.append(f"Test {metric}: {number(result.test[metric], 6)}")
    return "\n".join([*lines, *factorial_lines(result), *result.notes])
