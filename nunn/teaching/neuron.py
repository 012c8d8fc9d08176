"""One neuron: a weighted sum on the way forward, and a nudge to each weight on the way back."""

from collections.abc import Sequence


class Neuron:
    """Every attribute is a plain float or a list of them, to be read or changed at any time."""

    def __init__(self, inputs: int) -> None:
        self.weights, self.bias = [0.0] * inputs, 0.0
        self.z = 0.0  # the latest weighted sum
        self.output = 0.0  # f(z)
        self.delta = 0.0  # −∂loss/∂z: which way z should move, and how urgently
        self.weight_updates, self.bias_update = [0.0] * inputs, 0.0  # the last update
        self.forget()

    def weigh(self, inputs: Sequence[float]) -> float:
        """z = w · x + b."""
        self.z = sum(w * x for w, x in zip(self.weights, inputs, strict=True)) + self.bias
        return self.z

    def remember(self, inputs: Sequence[float], share: float) -> None:
        """Add an example's pull on each weight: −∂loss/∂w = delta · x."""
        for i, x in enumerate(inputs):
            self.weight_pulls[i] += share * self.delta * x
        self.bias_pull += share * self.delta

    def update(self, rate: float, momentum: float) -> None:
        """Δw = rate · pull + momentum · (the last Δw)."""
        for i, pull in enumerate(self.weight_pulls):
            self.weight_updates[i] = rate * pull + momentum * self.weight_updates[i]
            self.weights[i] += self.weight_updates[i]
        self.bias_update = rate * self.bias_pull + momentum * self.bias_update
        self.bias += self.bias_update

    def forget(self) -> None:
        """Start a new batch."""
        self.weight_pulls, self.bias_pull = [0.0] * len(self.weights), 0.0

    def __repr__(self) -> str:
        def shown(*values: float) -> str:
            return ", ".join(f"{value:+.4f}" for value in values)

        return (
            f"Neuron(weights=[{shown(*self.weights)}], bias={shown(self.bias)}, "
            f"output={shown(self.output)}, delta={shown(self.delta)}, "
            f"weight_updates=[{shown(*self.weight_updates)}], "
            f"bias_update={shown(self.bias_update)})"
        )
