"""Who is asking. Authority comes from the channel that they came through, never from a name."""

from dataclasses import dataclass
from enum import IntEnum, auto

from orchestrator.protocol.errors import CrewlineError

# Names in the logs that no agent may take.
OWNER = "owner"
MEMBER = "member"
CREWLINE = "crewline"
SCHEDULE = "schedule"


class Rank(IntEnum):
    """Each rank may do all that those before it may."""

    STRANGER = auto()
    AGENT = auto()  # it has its own tools and routes, and none of the owner's
    MEMBER = auto()  # another person in the chat
    CAPTION = auto()  # an owner's words under a file, which can have travelled with it from anywhere
    SCRIPT = auto()  # a program on this machine, without the owner token
    OWNER = auto()


class Forbidden(CrewlineError):
    """The sender's rank is too low."""


@dataclass(frozen=True)
class Sender:
    name: str  # for cards and the audit trail
    rank: Rank
    refusal: str = "Only an owner can decide that: in the chat, at a terminal or with the owner token."
    voice: str = ""  # the agent that has put the sender's wish into its own words
    person: str = ""  # their id in the chat, by which a session of the board follows their rank

    @property
    def is_owner_speaking(self) -> bool:
        return self.rank is Rank.OWNER and not self.voice

    @property
    def role(self) -> str:
        """The name under which the logs keep this sender's words."""
        return self.voice or (MEMBER if self.rank is Rank.MEMBER else OWNER)

    def require(self, least: Rank) -> None:
        if self.rank >= least:
            return
        if self.rank is Rank.MEMBER and least < Rank.OWNER:
            raise Forbidden("Only an owner can do that. Members can give tasks, talk and look.")
        raise Forbidden(self.refusal)


TOKEN_HOLDER = Sender("the owner token", Rank.OWNER)
