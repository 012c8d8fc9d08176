"""A plan as the fields of C's `Network`, with the memory that they point to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nunn.backend import (
    FROM_STANDARD,
    TO_STANDARD,
    Array,
    Dropout,
    Embedding,
    EmbeddingBag,
    Plan,
    Scaling,
)
from nunn.formulas import Formula
from nunn_backends.c.native import Formulas, aligned, ffi, lib

_LOSS_INPUTS = {"logits": lib.LOGITS, "softmax": lib.SOFTMAX, "log_softmax": lib.LOG_SOFTMAX}


class Description:
    """It must live as long as the `Network` does."""

    def __init__(self, plan: Plan, kernels: Any) -> None:
        self._dtype = plan.dtype
        self._kept: list[Any] = []
        self.is_interpreted = False  # whether any formula is
        self.fields = {
            "kernels": kernels,
            "inputs": plan.inputs,
            "layers": len(plan.activations),
            "sizes": self._keep(ffi.new("int[]", plan.layer_sizes)),
            "activations": self._formulas(*plan.activations),
            "hidden": self._formulas(*plan.hidden),
            "loss": self._formulas(plan.loss),
            "update": self._formulas(plan.update.formula),
            "softmax": plan.softmax,
            "loss_input": _LOSS_INPUTS[plan.loss_input],
        }
        if plan.clipping:
            self.fields["clipping"] = self._formulas(plan.clipping)
        if any(plan.dropouts):
            dropouts = list(map(dropout_fields, plan.dropouts))
            self.fields["dropouts"] = self._keep(ffi.new("Dropout[]", dropouts))
        if plan.embedding:
            self.fields["embedding"] = embedding_struct(plan.embedding, self._keep)
        if plan.bags:
            self.fields["bags"] = self._bags(plan.bags, has_average=bool(plan.update.average))
        if plan.input_scaling:
            stride = lib.nunn_stride(kernels, plan.inputs)
            self.fields["input_scaling"] = self._scaling(TO_STANDARD, plan.input_scaling, 1, stride)
        if plan.output_scaling:  # in the output layer, a vector's lanes are rows
            lanes = lib.nunn_lanes(kernels)
            layout = plan.output_scaling, lanes, lanes * plan.sizes[-1]
            self.fields["targets"] = self._scaling(TO_STANDARD, *layout)
            self.fields["outputs"] = self._scaling(FROM_STANDARD, *layout)

    def _keep(self, memory: Any) -> Any:
        self._kept.append(memory)
        return memory

    def _formulas(self, *formulas: Formula) -> Any:
        native = self._keep(Formulas(list(formulas), self._dtype))
        self.is_interpreted |= native.interpreted > 0
        return native.pointer

    def _bags(self, bags: EmbeddingBag, *, has_average: bool) -> Any:
        lookups = [lookup._asdict() for lookup in bags.lookups]
        fields = {
            "count": len(lookups),
            "slots": sum(bags.slots),
            "values": sum(bags.sizes),
            "lookups": self._keep(ffi.new("BagLookup[]", lookups)),
            "parameters": bags.parameter_count,
            "has_average": has_average,
        }
        return self._keep(ffi.new("Bags *", fields))

    def _scaling(self, formula: Formula, scaling: Scaling, repeats: int, size: int) -> Any:
        def padded(vector: Array, filler: float) -> Any:
            memory = aligned(size, self._dtype)
            memory[:] = filler
            with np.errstate(over="ignore"):
                memory[: repeats * len(vector)] = vector.repeat(repeats)
            return self._keep(ffi.from_buffer(memory))

        center, scale = scaling.vectors()
        return {
            "formula": self._formulas(formula),
            "center": padded(center, 0),
            "scale": padded(scale, 1),
        }


def dropout_fields(dropout: Dropout | None) -> dict[str, float]:
    """Those of C's `Dropout`."""
    if dropout is None:
        return {}
    return {"key": dropout.key, "threshold": dropout.threshold, "gain": dropout.gain}


def embedding_struct(embedding: Embedding, keep: Callable[[Any], Any]) -> Any:
    """C's `Embedding`. `keep` is given all that must live as long, and returns it."""
    lookups = []
    quads = 0
    for lookup in embedding.lookups:
        lookups.append(lookup._asdict() | {"table_at": quads})
        quads += (lookup.count + 1) * math.ceil(lookup.size / lib.QUAD)
    ranks = sum(lookup.is_rank for lookup in embedding.lookups)
    fields = {
        "plain": embedding.plain,
        "ranks": ranks,
        "categories": len(lookups) - ranks,
        "gates": embedding.gate_count,
        "columns": keep(ffi.new("int[]", embedding.columns)),
        "lookups": keep(ffi.new("Lookup[]", lookups)),
        "gate_gain": embedding.gate_gain,
        "gates_at": embedding.gates_offset,
        "parameters": embedding.parameter_count,
        "quads": quads,
    }
    return keep(ffi.new("Embedding *", fields))
