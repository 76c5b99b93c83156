"""Models that learn from one row at a time, with no scaling and no rate. docs/streams.md describes them.

Cutting a stream into batches, or saving and loading in the middle, changes no bit. A row or a batch that is refused
changes nothing.

An array's columns are the features 0, 1, 2 and so on. Their number cannot change, and NaN in one is refused. Zero,
missing and absent are one state of a feature. A class has probability 0 until one of its rows has been learned from.
Under a log link, the rows up to the first target above zero only set the constant model, and are left out of
`measures`.

With late labels and dicts, call `predict_one` when the row comes and `learn_one` when its label does. The last 4,096
predictions are kept and are matched by the row's content, so that each base learner is judged on what it predicted at
the time.

A named rule with no rate sees standardised rows. With a rate or a schedule it runs as published on the raw values, and
raises `InputError` if it diverges. With three or more classes, a feature takes 256 bytes for each class under "auto",
and 32 under "adagrad".
"""

from talweg.online.models import Classifier, Regressor
from talweg.online.regret import GradientDescent, Regret, regret

__all__ = ["Classifier", "GradientDescent", "Regressor", "Regret", "regret"]
