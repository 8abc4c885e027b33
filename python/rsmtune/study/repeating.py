"""Finding a finished study's rows and splits again."""

import tomllib
from dataclasses import fields
from typing import Any

from rsmtune.errors import InputError
from rsmtune.evaluation.partition import Partition
from rsmtune.evaluation.preparation import prepare
from rsmtune.spec import AUTO, GIVEN, TUNE, Roles, Splits, Target
from rsmtune.store.identity import study_file
from rsmtune.study.result import Result


def partition_of(result: Result, table: Any, claims: Any) -> Partition:
    """The study's rows and splits again, from the same table."""
    study = result.study
    keys = tomllib.loads(study_file(study))
    if keys.get("folds") == GIVEN and keys.get("test_column"):
        del keys["folds"]
    if GIVEN in (keys.get("folds"), keys.get("fold_features")):
        raise InputError(
            "This study had folds or a recipe of its own, so its test rows cannot be found again. "
            "Run it without a recipe, and name its test rows in `test_column`."
        )
    if keys.get("key") and claims is None:
        raise InputError("This study had a table of `claims`, which is needed here too.")
    known = {each.name for group in (Roles, Target, Splits) for each in fields(group)}
    spec, _ = TUNE.parse({name: keys[name] for name in known & keys.keys()} | {"claims": claims})
    is_auto = study.get("command") == AUTO.name
    partition = prepare(table, spec, glm=study.get("glm", "auto"), twins=is_auto)
    if partition.portfolio.fingerprint() != study["data"]:
        raise InputError(
            "This is not the table of the study, so its test rows are not known. Give the same "
            "rows in the same order; `evaluate` judges a tariff on other experience."
        )
    return partition
