"""The textbook sequence: screen, descend, run a central composite design, confirm."""

from collections.abc import Generator, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from rsmtune.doe.effects import screening_effects
from rsmtune.doe.factors import Floats, Settings, Space
from rsmtune.doe.frames import require_count
from rsmtune.doe.optimal import coded_half_widths, exchange, main_effects_matrix
from rsmtune.doe.second_order import central_composite
from rsmtune.doe.surface import Surface, fit_surface
from rsmtune.doe.two_level import factorial
from rsmtune.errors import InputError
from rsmtune.search.classical_plan import fit_layout
from rsmtune.search.strategy import CONFIRMATION, Batch, Strategy
from rsmtune.search.trials import Run
from rsmtune.search.verdict import seed_noise
from rsmtune.spec import is_list

_HALF_WIDTH = 0.4  # of the central composite design's cube, in the screening's coded units


class Classical(Strategy):
    """Box and Wilson's sequence, repeated while confirmation disappoints and the budget lasts.

    Parameters
    ----------
    drop
        Factors to hold at their centre after the screening: a list of names, or
        ``"insignificant"`` for those with a p-value above 0.05.
    center, steps
        Centre points in each design, and points on the path of descent. By default, what the
        budget allows, up to 4 and 10.
    step
        The coded distance between points on the path. By default they reach the hard bounds.
    alpha
        As in `central_composite`.
    half_width
        Half the side of the central composite design's cube, by factor, in natural units.
    """

    name = "classical"

    def __init__(
        self,
        space: Space,
        seed: int,
        budget: int | None = None,
        tolerance: float | None = None,
        *,
        drop: str | Sequence[str] = (),
        center: int | None = None,
        steps: int | None = None,
        step: float | None = None,
        alpha: str | float = "rotatable",
        half_width: Mapping[str, float] | None = None,
        shared: str | None = None,
    ) -> None:
        super().__init__(space, seed)
        self.drops_insignificant = drop == "insignificant"
        dropped = [] if self.drops_insignificant else [drop] if isinstance(drop, str) else drop
        if not (is_list(dropped) and isinstance(half_width or {}, Mapping)):
            raise InputError("`drop` must list factors, and `half_width` map factors to numbers.")
        self.half_width = dict(half_width or {})
        ordered = [name for name, factor in space.items() if not factor.nominal]
        for name in (*dropped, *self.half_width):
            if name not in ordered:
                raise InputError(f"{name!r} is none of the ordered factors {', '.join(ordered)}.")
        for name, count in (("center", center), ("steps", steps)):
            require_count(name, 1 if count is None else count, 1)
        lengths = [1 if step is None else step, *self.half_width.values()]
        if not all(isinstance(length, Real) and float(length) > 0 for length in lengths):
            raise InputError("`step` and each `half_width` must be positive.")
        central_composite(1, alpha=alpha)
        self.movable = [space.names.index(name) for name in ordered if name not in dropped]
        self.layout = fit_layout(space, len(self.movable), budget, center, steps)
        self.budget = self.layout.total if budget is None else budget
        self.tolerance, self.step, self.alpha, self.shared = tolerance or 0.0, step, alpha, shared

    def plan(self) -> dict[str, int]:
        return self.layout.stages

    def effects(self) -> pd.DataFrame:
        x, y = self.observed(run for run in self._stage("screening") if run.ok)
        return screening_effects(self.space, x, y, self.shared)

    def _stage(self, stage: str) -> list[Run]:
        return [run for run in self.runs if run.trial.stage == stage]

    def _run(self, stage: str, points: Floats) -> Generator[Batch, None, list[Run]]:
        before = len(self.runs)
        yield stage, [self.space.decode(point) for point in points]
        return self.runs[before:]

    def batches(self) -> Generator[Batch, None, Settings]:
        screening = yield from self._run("screening", self._screening_design())
        origin, slopes, movable = self._read_screening(screening)
        candidate = self.space.decode(origin) if not self.movable else self.best_seen()
        stages = self.layout.stages
        while movable:
            path = yield from self._run("descent", self._path(origin, slopes, movable))
            # The origin competes only if it was run: the screening's centre points.
            at_origin = [r for r in screening if r.trial.settings == self.space.decode(origin)]
            x, y = self.observed(path + at_origin)
            y[len(path) :] = y[len(path) :].mean() if at_origin else np.nan
            centre = origin if np.isnan(y).all() else x[np.nanargmin(y)]
            leading = sorted(sorted(movable, key=lambda j: -abs(slopes[j]))[: self.layout.factors])
            centre, widths = self._region(centre, leading)
            before = len(self.runs)
            predicted, surface = yield from self._composite(centre, widths, leading)
            noise = np.nan_to_num(seed_noise(self.runs[before:]))
            seen = min(run.loss for run in self.runs if run.ok)
            candidate = self.best_seen()
            if surface is None:
                break
            (check,) = yield from self._run(CONFIRMATION, predicted[None])
            # The lowest of many noisy runs flatters its setting by about two standard errors.
            if check.loss <= seen + max(2 * noise, self.tolerance):
                candidate = check.trial.settings
                break
            if self.remaining < stages["descent"] + stages["ccd"] + stages[CONFIRMATION]:
                self.notes.append("The predicted optimum disappointed; the best run is kept.")
                break
            self.notes.append(
                "The predicted optimum disappointed; the search went on from the best run."
            )
            origin, screening = self.space.code(candidate), list(self.runs)
            movable = [self.space.names.index(name) for name in surface.factors]
            bowl, local = surface.quadratic, ((origin - centre) / widths)[movable]
            slopes[movable] = (bowl.gradient + 2 * bowl.curvature @ local) / widths[movable]
        if np.ptp([run.loss for run in self.runs if run.ok]) == 0:
            self.notes.append("No factor has an effect: every run gave the same loss.")
            return self.space.default
        return (yield from self.confirm(candidate, self.layout.replicates))

    def _screening_design(self) -> Floats:
        """A two-level design in which nominal factors with more levels are laid out D-optimally."""
        space, counts, k = self.space, self.space.level_counts, len(self.space)
        corners = factorial(k, runs=min(self.layout.corners, 2**k)).to_numpy()
        corners = np.resize(corners, (self.layout.corners, k))
        levels = {j: np.linspace(-1, 1, n).tolist() for j, n in enumerate(counts) if n > 2}
        if levels:
            corners = exchange(
                corners, levels, lambda x: main_effects_matrix(x, counts), self.rng()
            )
        centre = np.where(space.nominal, space.code(space.default), 0.0)
        return np.vstack([corners, np.tile(centre, (self.layout.center, 1))])

    def _read_screening(self, runs: list[Run]) -> tuple[Floats, Floats, list[int]]:
        """The centre with nominal factors at their best level, the slopes, and who may move."""
        space, counts = self.space, self.space.level_counts
        x, y = self.observed(runs)
        y = _with_failures_worst(y)
        # Centre points hold nominal factors at their default, which curvature must not flatter.
        corners = slice(self.layout.corners)
        beta = np.linalg.lstsq(main_effects_matrix(x[corners], counts), y[corners] - y[0])[0]
        beta[np.abs(beta) <= 1e-10 * np.ptp(y)] = 0
        origin, slopes = np.zeros(len(space)), np.zeros(len(space))
        for j, count in enumerate(counts):
            points = np.zeros((count or 2, len(space)))
            points[:, j] = np.linspace(-1, 1, count or 2)
            fitted = main_effects_matrix(points, counts) @ beta
            if count:
                origin[j] = points[np.argmin(fitted), j]
            else:
                slopes[j] = (fitted[1] - fitted[0]) / 2
        movable = self.movable if np.ptp(y) else []
        names = [space.names[j] for j in np.flatnonzero(~space.nominal)]
        table = pd.DataFrame(x, columns=space.names)
        if surface := self._fit("screening", table, y, names, order=1):
            p_values = surface.coefficients.set_index("term")["p_value"]
            kept = [j for j in movable if not p_values[space.names[j]] > 0.05]
            # With no significant slope the centre may be the optimum, so all factors stay.
            if self.drops_insignificant and kept and kept != movable:
                dropped = ", ".join(space.names[j] for j in movable if j not in kept)
                self.notes.append(f"Dropped after the screening: {dropped}.")
                movable = kept
        return origin, slopes, movable

    def _fit(
        self, stage: str, table: pd.DataFrame, y: Floats, names: list[str], order: int
    ) -> Surface | None:
        """A surface in the named factors, with the levels of the others as blocks."""
        if not names:
            return None
        cells = np.unique(table.drop(columns=names).assign(one=1), axis=0, return_inverse=True)[1]
        table = table.assign(**{"(loss)": _with_failures_worst(y), "(levels)": cells})
        try:
            self.surfaces[stage] = fit_surface(
                table, "(loss)", names, order=order, block="(levels)"
            )
        except InputError as error:
            self.notes.append(f"No surface for the {stage} stage. {error}")
            return None
        return self.surfaces[stage]

    def _path(self, origin: Floats, slopes: Floats, movable: list[int]) -> Floats:
        """Points ``origin - t b / |b|`` on the path of steepest descent; dropped factors stay."""
        direction = np.zeros(len(origin))
        direction[movable] = -slopes[movable] / (np.linalg.norm(slopes) or 1.0)
        # Where the leading factor meets its hard bound; at most three half-ranges away.
        lead = int(np.argmax(np.abs(direction)))
        end = self.space[self.space.names[lead]].settle(origin + 3 * np.sign(direction))[lead]
        reach = max(abs(end - origin[lead]), 0.5) / (abs(direction[lead]) or 1.0)
        step = self.step or reach / self.layout.steps
        return origin + np.outer(step * np.arange(1, self.layout.steps + 1), direction)

    def _region(self, centre: Floats, varied: list[int]) -> tuple[Floats, Floats]:
        """The centre and half-widths of a cube that spans three runnable values a factor."""
        given = coded_half_widths(self.space, self.space.decode(centre), self.half_width)
        widths, centre = np.ones(len(centre)), centre.copy()
        for j in varied:
            name = self.space.names[j]
            reachable = np.unique(self.space[name].settle(centre[j] + np.linspace(-2, 2, 401)))
            place = int(np.abs(reachable - centre[j]).argmin())
            gap = np.diff(reachable[max(place - 1, 0) : place + 2]).max(initial=0)
            widths[j] = given.get(name, max(_HALF_WIDTH, gap))
            low, high = reachable[0] + widths[j], reachable[-1] - widths[j]
            centre[j] = np.clip(centre[j], low, high) if low <= high else (low + high) / 2
        return centre, widths

    def _composite(
        self, centre: Floats, widths: Floats, varied: list[int]
    ) -> Generator[Batch, None, tuple[Floats, Surface | None]]:
        """Run a central composite design, and return its surface's best point and that surface."""
        names, layout = [self.space.names[j] for j in varied], self.layout
        design = central_composite(
            names, alpha=self.alpha, center=layout.center, resolution=layout.resolution
        )
        points = np.tile(centre, (len(design), 1))
        points[:, varied] += widths[varied] * design.to_numpy()
        x, y = self.observed((yield from self._run("ccd", points)))
        if np.isnan(y).all():
            return centre, None
        table = pd.DataFrame(((x - centre) / widths)[:, varied], columns=names).round(12)
        # A factor with two runnable values has no square; it is held where it did best.
        curved = [name for name in names if table[name].nunique() > 2]
        surface, best = self._fit("ccd", table, y, curved, order=2), x[np.nanargmin(y)]
        if surface is not None:
            shape, moved = surface.canonical(), [self.space.names.index(name) for name in curved]
            best[moved] = centre[moved] + widths[moved] * surface.best_point()[curved].to_numpy()
            if shape.kind != "minimum" or shape.stationary_point.abs().max() > 1:
                self.notes.append(
                    f"The fitted surface ({shape.kind}) has no minimum inside the design, "
                    "so its best point there was tried."
                )
        return best, surface


def _with_failures_worst(y: Floats) -> Floats:
    return np.where(np.isnan(y), np.nanmax(y), y)
