"""What is tuned, and what is fixed, when the user does not say."""

from collections.abc import Collection
from dataclasses import replace

from rsmtune.doe.factors import Factor, Integer, Real, Settings
from rsmtune.errors import InputError
from rsmtune.models.protocol import Learner, Task


def _batch(rows: int) -> int:
    """About 150 steps an epoch, so that rates and patience mean the same on any table."""
    return min(max(rows // 150, 64), 20_000)


def study_params(
    learner: Learner, rows: int, params: Settings, factors: Collection[str]
) -> Settings:
    """The user's fixed settings under their own names, over those that suit a study."""
    given = {learner.aliases.get(name, name): value for name, value in params.items()}
    varied = {learner.aliases.get(name, name) for name in factors}
    if both := sorted(varied & set(given)):
        raise InputError(f"`{both[0]}` is both a factor and fixed in `params`.")
    suited = (
        {"batch_size": _batch(rows), "averaging": 2.0, "seeds": 8} if learner.name == "cann" else {}
    )
    return {name: value for name, value in suited.items() if name not in varied} | given


def default_space(learner: Learner, rows: int, params: Settings, task: Task) -> dict[str, Factor]:
    """The model's usual factors, less those that `params` fixes or makes idle."""
    batch, leaf = _batch(rows), min(max(rows // 600, 20), 5000)
    spaces: dict[str, dict[str, Real]] = {
        "cann": {
            "learning_rate": Real(5e-4, 0.03, log=True, default=0.003),
            "batch_size": Integer(batch // 2, batch * 6, log=True, default=batch),
            "weight_decay": Real(1e-3, 1.0, log=True, default=0.01),
            "bins": Integer(1, 128, log=True, default=1),
            "embedding": Integer(1, 4, default=2),
            "n1": Integer(8, 64, log=True, default=20),
            "layers": Integer(1, 3, default=3),
        },
        "catboost": {
            "learning_rate": Real(0.02, 0.3, log=True, default=0.08),
            "depth": Integer(2, 8, default=6),
            "l2_leaf_reg": Real(0.5, 200, log=True, default=3),
            "random_strength": Real(0.1, 10, log=True, default=1),
            "rsm": Real(0.4, 1, default=1),
        },
        "lightgbm": {
            "learning_rate": Real(0.015, 0.2, log=True, default=0.05),
            "num_leaves": Integer(3, 127, log=True, default=31),
            "min_data_in_leaf": Integer(
                max(leaf // 16, 3), max(min(leaf * 8, rows // 10), 40), log=True, default=leaf
            ),
            "feature_fraction": Real(0.3, 1, default=0.8),
            "bagging_fraction": Real(0.5, 1, default=1),
            "lambda_l2": Real(0.1, 300, log=True, default=1),
        },
        "forest": {
            "min_data_in_leaf": Integer(max(leaf // 16, 3), leaf * 4, log=True, default=leaf // 2),
            "feature_fraction_bynode": Real(0.2, 1, default=0.5),
            "bagging_fraction": Real(0.2, 0.9, default=0.63),
        },
        "glm": {
            "penalty": Real(0.1, 3000, log=True, default=25),
            "smoothing": Real(0.05, 500, log=True, default=5),
            "knots": Integer(1, 40, log=True, default=8),
        },
    }
    if learner.name not in spaces:
        raise InputError(f"{learner.name} has no default factors; give a `space`.")
    space = spaces[learner.name]
    fixed = {learner.aliases.get(name, name) for name in params}
    if "hidden" in fixed:
        fixed |= {"n1", "layers"}
    if params.get("task_type") == "GPU":
        fixed.add("rsm")
    if params.get("formula", "auto") != "auto":
        space["penalty"] = replace(space["penalty"], default=0.1)
    free = {name: factor for name, factor in space.items() if name not in fixed}
    ends = [
        learner.complete(params | {n: f.decode(end) for n, f in free.items()}) for end in (-1, 1)
    ]
    return {
        name: factor
        for name, factor in free.items()
        if not all(learner.why_ignored(name, settings, task) for settings in ends)
    }
