"""A fitted CANN as a Keras model of standard layers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.schema import UNSEEN
from rsmtune.errors import InputError
from rsmtune.models.cann.network import Network
from rsmtune.models.fitted import Model
from rsmtune.models.libraries import require_package


def _networks(model: Model) -> list[Network]:
    networks = [member for member in model.members if isinstance(member, Network)]
    if not networks:
        raise InputError("Only a CANN can be exported to Keras.")
    return networks


def to_keras(model: Model) -> Any:
    """A `keras.Model` from `keras_inputs` to the expected target."""
    networks = _networks(model)
    require_package("tensorflow")
    import keras

    inputs = {
        "numbers": keras.Input((len(networks[0].inputs.scaled),), name="numbers"),
        "codes": keras.Input((len(networks[0].inputs.embedded),), dtype="int32", name="codes"),
        "base": keras.Input((1,), name="base"),
        "exposure": keras.Input((1,), name="exposure"),
    }
    outputs = [network.keras_output(inputs["numbers"], inputs["codes"]) for network in networks]
    eta, exposure = inputs["base"] + keras.layers.Average()(outputs), inputs["exposure"]
    if model.family.link.name == "cloglog":
        expected = -keras.ops.expm1(-keras.ops.exp(eta) * exposure)
    else:
        inverse = {"log": "exponential", "logit": "sigmoid", "identity": "linear"}
        expected = keras.layers.Activation(inverse[model.family.link.name])(eta) * exposure
    return keras.Model({name: x for name, x in inputs.items() if x.shape[1]}, expected)


def keras_inputs(model: Model, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Scaled numbers, embedding codes, the GLM's or baseline's link value, and exposure."""
    networks = _networks(model)
    x, given = model.encode(table)
    if new := [model.schema.names[j] for j in model.schema.categorical if UNSEEN in x[:, j]]:
        raise InputError(f"A Keras model has no place for the new levels in {new[0]!r}.")
    numbers, codes = networks[0].inputs.apply(x)
    silent = replace(networks[0], weights=[np.zeros_like(w) for w in networks[0].weights])
    base = replace(model, members=(silent,)).predict_link(x) + given + np.log(model.markup)
    exposure = model.exposures(table, rate=False)
    arrays: dict[str, np.ndarray] = {
        "numbers": numbers.T,
        "codes": codes.T,
        "base": base[:, None],
        "exposure": (np.ones(len(x)) if exposure is None else exposure)[:, None],
    }
    return {name: array for name, array in arrays.items() if array.shape[1]}
