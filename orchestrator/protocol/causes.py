"""Why a provider serves nobody. The values are stored."""

from enum import StrEnum, auto


class Cause(StrEnum):
    """In the order in which a request meets them, so each shows that those before it are over."""

    UNREACHABLE = auto()
    BUSY = auto()  # overloaded, or limiting the rate
    UNCLEAR = auto()  # an error or a lost answer, which the one request may have caused
    KEY = auto()
    CREDIT = auto()
    MODEL = auto()  # unknown, retired or not allowed
    LIMIT = auto()  # a subscription is used up for now

    @property
    def passes(self) -> bool:
        """Whether it ends without the owner."""
        return self in (Cause.UNREACHABLE, Cause.BUSY, Cause.UNCLEAR, Cause.LIMIT)

    @property
    def stops_every_model(self) -> bool:
        return self in (Cause.UNREACHABLE, Cause.KEY, Cause.CREDIT, Cause.LIMIT)

    def comes_before(self, other: "Cause") -> bool:
        return list(Cause).index(self) < list(Cause).index(other)
