"""Optimizers and learning-rate schedules. Each loads on first use."""

from rushlight._lazy import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rushlight.optim._adafactor import Adafactor as Adafactor
    from rushlight.optim._muon import Muon as Muon
    from rushlight.optim.adadelta import Adadelta as Adadelta
    from rushlight.optim.adagrad import Adagrad as Adagrad
    from rushlight.optim.adam import Adam as Adam
    from rushlight.optim.adamax import Adamax as Adamax
    from rushlight.optim.adamw import AdamW as AdamW
    from rushlight.optim.asgd import ASGD as ASGD
    from rushlight.optim.lbfgs import LBFGS as LBFGS
    from rushlight.optim.nadam import NAdam as NAdam
    from rushlight.optim.optimizer import Optimizer as Optimizer
    from rushlight.optim.radam import RAdam as RAdam
    from rushlight.optim.rmsprop import RMSprop as RMSprop
    from rushlight.optim.rprop import Rprop as Rprop
    from rushlight.optim.sgd import SGD as SGD
    from rushlight.optim.sparse_adam import SparseAdam as SparseAdam

_OPTIMIZERS = {
    "_adafactor": ["Adafactor"],
    "_muon": ["Muon"],
    "adadelta": ["Adadelta"],
    "adagrad": ["Adagrad"],
    "adam": ["Adam"],
    "adamax": ["Adamax"],
    "adamw": ["AdamW"],
    "asgd": ["ASGD"],
    "lbfgs": ["LBFGS"],
    "nadam": ["NAdam"],
    "optimizer": ["Optimizer"],
    "radam": ["RAdam"],
    "rmsprop": ["RMSprop"],
    "rprop": ["Rprop"],
    "sgd": ["SGD"],
    "sparse_adam": ["SparseAdam"],
}

lazy_exports(globals(), _OPTIMIZERS, submodules=[*_OPTIMIZERS, "lr_scheduler", "swa_utils"])
