"""A trained network. It predicts in NumPy, so that prediction never waits for TensorFlow."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.errors import DivergedError
from rsmtune.models.cann.inputs import Inputs, Singles
from rsmtune.models.component import Component

_CHUNK = 4096


@dataclass
class Network(Component):
    """Embeddings, hidden layers and one linear output: the correction on the link scale.

    `weights` holds the joint embedding table (dimensions by levels), then each layer's kernel
    (outputs by inputs) and bias. The first layer takes the scaled numbers, then every
    embedded column's first dimension, then their second, and so on.
    """

    kind: ClassVar[str] = "cann"
    inputs: Inputs
    weights: list[Singles]
    activation: str
    length: int | None = None

    def predict_link(self, x: Floats) -> Floats:
        if not all(np.isfinite(weight).all() for weight in self.weights):
            raise DivergedError(f"The network's weights are not finite after {self.length} epochs.")
        # In double precision, a row's link value does not depend on its place among the rows.
        table, *layers = (weight.astype(float) for weight in self.weights)
        link_value = np.empty(len(x))
        for start in range(0, len(x), _CHUNK):
            numbers, codes = self.inputs.apply(x[start : start + _CHUNK])
            units = np.vstack([numbers, *table.take(codes, axis=1)])
            for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
                units = kernel @ units
                units += bias
                units = np.tanh(units, out=units) if self.activation == "tanh" else units.clip(0)
            link_value[start : start + _CHUNK] = (layers[-2] @ units + layers[-1])[0]
        return link_value

    def columns_used(self) -> set[int]:
        varying = [each for each in self.inputs.scaled if each.low < each.high]
        return {each.column for each in varying} | {each.column for each in self.inputs.embedded}

    def keras_output(self, numbers: Any, codes: Any) -> Any:
        """This network as Keras layers applied to the transposed arrays of `Inputs.apply`."""
        import keras

        table, *layers = self.weights
        parts = [numbers] if self.inputs.scaled else []
        if self.inputs.embedded:
            lookup = keras.layers.Embedding(*table.T.shape, weights=table.T)
            parts.append(keras.layers.Flatten()(keras.layers.Permute((2, 1))(lookup(codes))))
        units = keras.layers.Concatenate()(parts)
        for i, (kernel, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
            is_last = 2 * i + 2 == len(layers)
            dense = keras.layers.Dense(len(kernel), None if is_last else self.activation)
            units = dense(units)
            dense.set_weights([kernel.T, bias[:, 0]])
        return units

    def save(self, stem: Path) -> None:
        np.savez(stem.with_suffix(".npz"), *self.weights)
        stored = {**self.inputs.to_stored(), "activation": self.activation, "length": self.length}
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        stored = json.loads(stem.with_suffix(".json").read_text())
        inputs = Inputs.from_stored(stored)
        with np.load(stem.with_suffix(".npz"), allow_pickle=False) as arrays:
            weights = [arrays[f"arr_{i}"] for i in range(len(arrays))]
        return cls(inputs, weights, stored["activation"], stored["length"])
