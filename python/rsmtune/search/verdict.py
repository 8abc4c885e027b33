"""Whether the candidate is better than the default."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from rsmtune.doe.factors import Settings
from rsmtune.search.strategy import CONFIRMATION
from rsmtune.search.trials import Run

Verdict = Literal["improved", "no_gain", "inconclusive"]


@dataclass(frozen=True)
class Gain:
    """How much lower one loss is than another, with a 95% interval; NaN where unknown."""

    estimate: float = np.nan
    conf_low: float = np.nan
    conf_high: float = np.nan

    @classmethod
    def with_error(cls, estimate: float, error: float, df: float) -> "Gain":
        """A gain with its t interval."""
        margin = float(error * stats.t.ppf(0.975, df))
        return cls(estimate, estimate - margin, estimate + margin)

    def verdict(self, tolerance: float) -> Verdict:
        """One-sided at 2.5%: a gain is shown, one of `tolerance` is ruled out, or neither."""
        if self.conf_low > 0:
            return "improved"
        return "no_gain" if self.conf_high <= tolerance else "inconclusive"


def seed_noise(runs: list[Run]) -> float:
    """The pooled standard deviation among replicates; NaN without any."""
    cells: dict[str, list[float]] = {}
    for run in runs:
        if run.ok:
            cells.setdefault(repr(run.trial.settings), []).append(run.loss)
    df = sum(len(losses) - 1 for losses in cells.values())
    squares = sum(len(losses) * np.var(np.subtract(losses, losses[0])) for losses in cells.values())
    return float(np.sqrt(squares / df)) if df else np.nan


def confirmed(runs: list[Run], candidate: Settings, default: Settings) -> tuple[Settings, Gain]:
    """The setting to recommend, and the candidate's gain over the default on fresh seeds.

    Only runs made after the candidate was chosen count for it.
    """
    if candidate == default:
        return default, Gain(0.0, 0.0, 0.0)
    last = max((run.trial.number for run in runs if run.trial.stage != CONFIRMATION), default=0)
    tried = [run for run in runs[last:] if run.trial.settings == candidate]
    fresh = [run for run in tried if run.ok]
    usual = [run for run in runs if run.trial.settings == default and run.ok]
    if tried and not fresh:
        return min((run for run in runs if run.ok), key=lambda r: r.loss).trial.settings, Gain()
    if not fresh or not usual:
        return candidate, Gain()
    estimate = float(np.mean([run.loss - fresh[0].loss for run in usual]))
    estimate -= float(np.mean([run.loss - fresh[0].loss for run in fresh]))
    error = seed_noise(fresh + usual) * np.sqrt(1 / len(fresh) + 1 / len(usual))
    gain = Gain.with_error(estimate, error, len(fresh) + len(usual) - 2)
    return candidate if estimate > 0 else default, gain
