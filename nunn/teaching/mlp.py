"""A multilayer network, neuron by neuron."""

import math
from collections.abc import Sequence

from nunn.teaching.functions import LOSSES, activate, binary_cross_entropy, log_softmax
from nunn.teaching.neuron_model import NeuronModel


class MlpNN(NeuronModel):
    """Layers of `Neuron`s, in `neurons[layer][index]`. A bare size is a sigmoid layer."""

    def forward(self, x: Sequence[float]) -> list[float]:
        """Each neuron's output is f(w · x + b), and the next layer's x."""
        for layer, neurons in zip(self.layers, self.neurons, strict=True):
            outputs = [activate(layer.activation, neuron.weigh(x))[0] for neuron in neurons]
            if layer.activation.name == "softmax":
                outputs = [math.exp(log_y) for log_y in log_softmax(outputs)]
            for neuron, output in zip(neurons, outputs, strict=True):
                neuron.output = output
            x = outputs
        return outputs

    def backward(self, targets: Sequence[float]) -> float:
        """A hidden neuron's delta is f'(z) times the deltas that it feeds, each by its weight."""
        loss = self._output_deltas(targets)
        for depth in reversed(range(len(self.layers) - 1)):
            for i, neuron in enumerate(self.neurons[depth]):
                blame = sum(fed.delta * fed.weights[i] for fed in self.neurons[depth + 1])
                _, slope = activate(self.layers[depth].activation, neuron.z)
                neuron.delta = blame * slope
        return loss

    def _output_deltas(self, targets: Sequence[float]) -> float:
        neurons, activation = self.neurons[-1], self.layers[-1].activation
        pairs = list(zip(neurons, targets, strict=True))

        if self.loss.name != "cross_entropy":  # for mse, delta = (t − y) f'(z)
            losses, pulls = zip(
                *(LOSSES[self.loss.name](self.loss, t - n.output) for n, t in pairs), strict=True
            )
            mean_pull = sum(n.output * pull for n, pull in zip(neurons, pulls, strict=True))
            for neuron, pull in zip(neurons, pulls, strict=True):
                if activation.name == "softmax":  # raising one output lowers all the others
                    neuron.delta = (pull - mean_pull) * neuron.output
                else:
                    neuron.delta = pull * activate(activation, neuron.z)[1]
            return float(sum(losses))

        if activation.name == "sigmoid":
            for neuron, t in pairs:
                neuron.delta = t - neuron.output
            return sum(binary_cross_entropy(neuron.z, t) for neuron, t in pairs)

        for neuron, t in pairs:  # softmax: again t − y, when the targets sum to 1
            neuron.delta = t - neuron.output * sum(targets)
        log_ys = log_softmax([neuron.z for neuron in neurons])
        return -sum(t * log_y for t, log_y in zip(targets, log_ys, strict=True))
