"""A small network, and its weights in FP32, INT8 and ternary form."""

import numpy as np
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

EPOCHS, BATCH = 25, 256


def fp32(weights):
    return weights


def int8(weights):
    """Symmetric, with one scale a layer."""
    step = np.abs(weights).max() / 127
    return np.round(weights / step) * step


def ternary(weights):
    """−1, 0 or +1, times the layer's mean magnitude."""
    step = np.abs(weights).mean()
    return np.clip(np.round(weights / step), -1, 1) * step


def train(development, validation, seed, *, through=fp32, after=fp32):
    """Fit on one (features, labels), keep the epoch that does best on the other, and return a scorer.

    Training `through` a quantiser is straight-through: each step is computed on the quantised weights and
    applied to full-precision ones. `after` quantises the result. Biases stay in FP32.
    """
    scaler = StandardScaler().fit(development[0])

    def scaled(rows):
        return scaler.transform(rows).astype(np.float32)

    x, y, rng = scaled(development[0]), np.array(development[1]), np.random.default_rng(seed)
    network = MLPClassifier((16,), learning_rate_init=0.01, shuffle=False, random_state=seed)
    network.partial_fit(x[:BATCH], y[:BATCH], classes=[0, 1])
    precise, epochs = [layer.copy() for layer in network.coefs_], []
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(x)), max(1, len(x) // BATCH)):
            used = [through(layer) for layer in precise]
            network.set_params(batch_size=len(batch)).coefs_ = [layer.copy() for layer in used]
            network.partial_fit(x[batch], y[batch])
            precise = [p + (new - old) for p, new, old in zip(precise, network.coefs_, used, strict=True)]
        network.coefs_ = [through(layer) for layer in precise]
        loss = log_loss(validation[1], network.predict_proba(scaled(validation[0])))
        epochs.append((loss, network.coefs_, [bias.copy() for bias in network.intercepts_]))
    _, weights, biases = min(epochs, key=lambda epoch: epoch[0])
    return Network(scaler.mean_, scaler.scale_, [after(layer) for layer in weights], biases)


class Network:
    """The forward pass alone: scikit-learn's input checks take longer than one row's arithmetic."""

    def __init__(self, mean, scale, weights, biases):
        self.mean, self.scale, self.weights, self.biases = mean, scale, weights, biases

    def __call__(self, row):
        hidden = np.maximum(0, (row - self.mean) / self.scale @ self.weights[0] + self.biases[0])
        return float((hidden @ self.weights[1] + self.biases[1])[0])
