"""Results in a few readable lines."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

_VERDICTS = {
    "improved": "the recommended setting beats the default",
    "no_gain": "tuning brought no gain worth having",
    "inconclusive": "a gain is neither shown nor ruled out",
}
_EFFECTS_SHOWN = 5


def _number(value: Any, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _setting(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_number(value)}" for name, value in settings.items())


def _interval(estimate: Any, low: Any, high: Any) -> str:
    if pd.isna(estimate):
        return "unknown"
    return f"{estimate:+.3g}" + ("" if pd.isna(low) else f" ({low:+.3g} to {high:+.3g})")


def _effect_lines(effects: pd.DataFrame) -> list[str]:
    width = max(map(len, effects["term"]), default=0)
    rows = effects[["term", "estimate", "conf_low", "conf_high"]].to_numpy()
    return [f"  {term:<{width}}  {_interval(*values)}" for term, *values in rows]


def describe_result(result: Mapping[str, Any]) -> str:
    """A `Result`, given as its fields."""
    runs, effects, test = result["runs"], result["effects"], result["test"]
    gains = {name: _interval(*values) for name, *values in result["comparisons"].to_numpy()}
    failed = int((runs["status"] != "ok").sum())
    is_default = result["best"] == result["default"]
    lines = [
        f"Verdict: {result['verdict']} ({_VERDICTS[result['verdict']]}).",
        f"Best{' (the default)' * is_default}: {_setting(result['best'])}",
    ]
    if result["cheapest"] != result["best"]:
        lines.append(f"As good, and cheaper: {_setting(result['cheapest'])}")
    noise = "unknown" if result["noise"] is None else _number(result["noise"], 2)
    lines.append(
        f"{len(runs)} runs{f', {failed} failed' * bool(failed)}; seed noise {noise}; "
        f"gain on fresh seeds {gains['confirmation']}."
    )
    if test:
        lines.append(
            f"Test rows, {result['study']['family']['name']} deviance, "
            "and the model's gain with its 95% interval:"
        )
        for name, loss in test.items():
            lines.append(f"  {name:<8}  {_number(loss, 6):<10}  {gains.get(name, '')}".rstrip())
        ratios = (_number(result[f"{rows}actual_over_expected"]) for rows in ("", "test_"))
        lines.append(
            "Actual over expected: {} on the learning rows, {} on the test rows.".format(*ratios)
        )
    clear = effects[(effects["conf_low"] > 0) | (effects["conf_high"] < 0)]
    clear = clear.sort_values("estimate", key=abs, ascending=False).head(_EFFECTS_SHOWN)
    heading = (
        "Clear effects on the loss, high minus low:"
        if len(clear)
        else "No effect is clear of zero."
    )
    return "\n".join([*lines, heading, *_effect_lines(clear), *result["notes"]])


def describe_factorial(result: Mapping[str, Any]) -> str:
    """A `FactorialResult`, given as its fields."""
    decision, metric = result["decision"], result["metric"]
    last = decision[decision["round"] == decision["round"].max()]
    lines = [
        f"Factorial cross-validation: {len(result['runs'])} settings "
        f"on {result['scores']['fold'].nunique()} folds.",
        f"Effects on {metric}, high minus low, with joint 95% intervals:",
        *_effect_lines(result["effects"]),
        "Decision:",
        *(
            f"  {name} ({_number(low)} to {_number(high)}): {move}"
            for name, low, high, move in last[["factor", "low", "high", "move"]].to_numpy()
        ),
        f"Best: {_setting(result['best'])}",
    ]
    if result["test"]:
        lines.append(f"Test {metric}: {_number(result['test'][metric], 6)}")
    return "\n".join([*lines, *result["notes"]])
