"""The errors that the package raises on purpose."""


class BanditError(Exception):
    """Base of all errors below."""


class InvalidSettings(BanditError, ValueError):
    """A router, arm, judge or constraint is configured in a way that cannot work."""


class InvalidInput(BanditError, ValueError):
    """A reward, cost, feature or file is malformed or past a limit. Nothing was recorded."""


class UnknownDecision(BanditError, LookupError):
    """The log has no decision with this id. It may still be on its way, so a retry can help."""


class NoEligibleArm(BanditError, RuntimeError):
    """No arm may take this task."""


class CapExceeded(BanditError, RuntimeError):
    """A `Cap` has no room for this task, or the store cannot confirm that it has."""


class LimitExceeded(BanditError, RuntimeError):
    """Every eligible arm stayed at its `Limit` for as long as the task could wait."""


class EncoderUnavailable(BanditError, RuntimeError):
    """The text encoder cannot be loaded."""


class InvalidStore(BanditError, ValueError):
    """The store is missing, is not a decision log, or was written by a newer release."""


class StoreUnavailable(BanditError, RuntimeError):
    """The store cannot be read or written now. The call may be repeated."""
