import numpy as np

from .table import call, op, positive, x


def adam(p, grad, mean, square, largest, beta1, beta2, eps, decay, shrink, step_size, correction):
    grad = grad + decay * p
    square = np.maximum(beta2 * square + (1 - beta2) * grad**2, 0 if largest is None else largest)
    return shrink * p - step_size * (beta1 * mean + (1 - beta1) * grad) / (np.sqrt(square) / correction + eps)


def sgd(p, grad, velocity, decay, momentum, dampening, nesterov, step_size):
    grad = grad + decay * p
    velocity = momentum * velocity + (1 - dampening) * grad
    return p - step_size * (grad + momentum * velocity if nesterov else velocity)


MOMENTS = (x(3, 13), x(3, 13), x(3, 13), positive(3, 13))
ADAM = [call(*MOMENTS, largest, 0.9, 0.75, 0.01, 0.1, 0.95, 0.5, 0.8) for largest in (None, positive(3, 13))]
op("_adam_step_", "f", adam, *ADAM, has_gradient=False)
SGD = [call(*MOMENTS[:3], 0.1, 0.9, 0.25, nesterov, 0.5) for nesterov in (False, True)]
op("_sgd_step_", "f", sgd, *SGD, has_gradient=False)
