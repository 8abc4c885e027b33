"""A study's identity: comparing two, and writing the study file that repeats one."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import tomli_w

from rsmtune.models.families import read_family
from rsmtune.spec import AUTO, GIVEN, TUNE, Roles, Spec, role_columns
from rsmtune.store.json_files import plain


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The parts in which two identities differ.

    A field at its default is ignored, so a study stored before that field existed still resumes.
    """
    ours, theirs = _without_defaults(plain(wanted)), _without_defaults(stored)
    if "data" in stored and "revision" not in stored:
        # In format 1, a model's usual factors had no bounds beyond their ranges.
        for name, factor in ours.get("space", {}).items():
            if "bounds" not in theirs.get("space", {}).get(name, {}):
                factor.pop("bounds", None)
    return [
        key
        for key in {**ours, **theirs}
        # The order of a space's factors decides the design, and so it counts.
        if json.dumps(ours.get(key)) != json.dumps(theirs.get(key))
    ]


def _without_defaults(identity: Mapping[str, Any]) -> dict[str, Any]:
    usual = Spec(Roles(target=""))
    defaults = {"roles": role_columns(usual.roles), "arguments": usual.identifying()}
    kept = {key: value for key, value in identity.items() if key != "revision"}
    for part in defaults.keys() & kept.keys():
        usual_values = plain(defaults[part])
        given = sorted(kept[part].items())
        kept[part] = {name: value for name, value in given if value != usual_values.get(name)}
    options = {each.name: each.default for each in fields(TUNE.options)}
    return {key: value for key, value in kept.items() if value != options.get(key)}


def study_file(identity: Mapping[str, Any]) -> str:
    """The TOML file that repeats a study of `tune` or `auto`; empty for other kinds of study."""
    if "data" not in identity or "grid" in identity:
        return ""
    command = AUTO if identity.get("command") == AUTO.name else TUNE
    keys = {"command": identity.get("command"), **identity["arguments"]}
    keys["control"] = {name: "" if held is None else held for name, held in keys["control"].items()}
    family = read_family(identity["family"])
    keys |= {"family": family.name, "tweedie_power": family.power if family.is_compound else None}
    keys |= {
        name: identity.get(name) for name in ("seed", *(f.name for f in fields(command.options)))
    }
    # What was passed as an object cannot be written here, and must not be silently left out.
    keys["folds"] = keys.get("folds", GIVEN)
    keys["fold_features"] = GIVEN if identity.get("prepared") else None
    given = {
        key: value
        for key, value in plain(keys).items()
        # An empty space is not the usual one.
        if (value not in ([], {}) or key == "space") and value is not False
    }
    return tomli_w.dumps(_without_nulls(given))


def _without_nulls(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    return "None" if value is None else value
