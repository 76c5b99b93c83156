"""The one error and the one warning that Talweg raises on purpose."""


class InputError(ValueError):
    """Data or a setting that cannot be used. The message names the cause and the place."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before its certificate reached the tolerance. The message says what to change."""
