"""The built-in activations."""

from nunn.formulas.expression import Value, erf, exp, maximum, sigmoid, tanh, where
from nunn.formulas.kinds import Activation


class Linear(Activation):
    """z itself."""

    name = "linear"

    def forward(self, z: Value) -> Value:
        return z


class Gain(Activation):
    """z times `factor`, for a last layer whose targets are large or small, and must stay so."""

    name = "gain"

    factor: float = 1.0

    def forward(self, z: Value) -> Value:
        return self.factor * z


class Sigmoid(Activation):
    """1 / (1 + exp(-z))."""

    name = "sigmoid"

    def forward(self, z: Value) -> Value:
        return sigmoid(z)


class Tanh(Activation):
    """The hyperbolic tangent."""

    name = "tanh"

    def forward(self, z: Value) -> Value:
        return tanh(z)


class Relu(Activation):
    """max(z, 0), with slope 0 at 0."""

    name = "relu"
    initialization = "he"

    def forward(self, z: Value) -> Value:
        return maximum(z, 0)


class LeakyRelu(Activation):
    """z above 0, and `leak` times z elsewhere."""

    name = "leaky_relu"
    initialization = "he"

    leak: float = 0.01

    def forward(self, z: Value) -> Value:
        return where(z > 0, z, self.leak * z)


class Silu(Activation):
    """z times sigmoid(z)."""

    name = "silu"
    initialization = "he"

    def forward(self, z: Value) -> Value:
        return z * sigmoid(z)


class Gelu(Activation):
    """z times the share of a standard normal distribution that lies below z."""

    name = "gelu"
    initialization = "he"

    def forward(self, z: Value) -> Value:
        return z * (0.5 + 0.5 * erf(z * 0.5**0.5))


class Exp(Activation):
    """e to the power z, for an output that is always positive."""

    name = "exp"

    def forward(self, z: Value) -> Value:
        return exp(z)


class Softmax(Activation):
    """Probabilities that sum to 1, for the output layer."""

    name = "softmax"

    def forward(self, z: Value) -> Value:
        return z  # softmax is not elementwise: its stage does the rest


ACTIVATIONS = (Linear, Gain, Sigmoid, Tanh, Relu, LeakyRelu, Silu, Gelu, Exp, Softmax)
