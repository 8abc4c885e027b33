"""Whether the candidate is better than the default."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from rsmtune.doe.factors import Floats, Settings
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
        margin = float(error * special.stdtrit(df, 0.975))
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
    seeds = seed_noise(fresh + usual) ** 2 * (1 / len(fresh) + 1 / len(usual))
    df: float = len(fresh) + len(usual) - 2
    folds, fold_df = _variance_from_folds(fresh, usual)
    if folds > 0:
        # Satterthwaite's degrees of freedom for a sum of two variances.
        seeds, df = (seeds, df) if df else (0.0, 1)
        df = 1 / ((seeds / (seeds + folds)) ** 2 / df + (folds / (seeds + folds)) ** 2 / fold_df)
    gain = Gain.with_error(estimate, np.sqrt(seeds + folds), df)
    return candidate if estimate > 0 else default, gain


def _variance_from_folds(fresh: list[Run], usual: list[Run]) -> tuple[float, int]:
    """What a gain's variance owes to the folds, which no repeated run draws anew; and its df.

    It is the spread of the gain from fold to fold, less what the runs' own noise explains.
    """
    counts = {len(run.outcome.losses) for run in fresh + usual}
    if len(counts) > 1 or (count := counts.pop()) < 2:
        return 0.0, 0
    sides = [np.array([run.outcome.losses for run in runs]) for runs in (usual, fresh)]
    sides = [side - side.mean(axis=1, keepdims=True) for side in sides]
    squares = sum(((side - side.mean(axis=0)) ** 2).sum() for side in sides)
    noise = squares / (max(len(fresh) + len(usual) - 2, 1) * (count - 1))
    spread = np.var(sides[0].mean(axis=0) - sides[1].mean(axis=0), ddof=1)
    lasting = max(spread - noise * (1 / len(fresh) + 1 / len(usual)), 0.0)
    return float(lasting * (1 / count + 1 / (count - 1))), count - 1


def gain_of_choosing(losses: Floats, default: int, overlap: float) -> Gain:
    """The gain over the default of taking the best setting, from a row of fold losses for each.

    The best mean flatters its setting, so each fold scores the one that the other folds choose.
    `overlap` is the folds' scoring rows over their training rows.
    """
    count = losses.shape[1]
    if count < 2:
        return Gain()
    chosen = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0)
    gains = losses[default] - losses[chosen, np.arange(count)]
    error = gains.std(ddof=1) * np.sqrt(1 / count + overlap)
    return Gain.with_error(float(gains.mean()), error, count - 1)
