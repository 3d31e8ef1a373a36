"""The closed vocabularies of the tables. The stored values are part of the database format."""

from enum import IntEnum, StrEnum, auto


class Mode(StrEnum):
    NORMAL = auto()
    READONLY = auto()
    PAUSED = auto()


class AgentKind(StrEnum):
    MODEL = auto()
    COMMAND = auto()
    EXTERNAL = auto()


class Presence(StrEnum):
    ONLINE = auto()
    DEGRADED = auto()
    OFFLINE = auto()


class Via(StrEnum):
    """The way by which an outside agent, or a message, came in."""

    CLI = auto()
    TOKEN = auto()  # the agent's own, which alone proves who it is
    BRIDGE = auto()
    INBOX = auto()
    LOG = auto()
    FOLDER = auto()
    DISCORD = auto()
    IMPORT = auto()

    @property
    def anyone_writes(self) -> bool:
        """Anyone can write there under any name."""
        return self in (Via.LOG, Via.FOLDER)

    @property
    def has_envelopes(self) -> bool:
        """Its gateway has forms of its own for tasks and results, and fills them from the ledger's copy."""
        return self in (Via.FOLDER, Via.DISCORD)

    @property
    def reports_once(self) -> bool:
        """A DONE that is refused would never be sent again."""
        return self is Via.DISCORD


class News(StrEnum):
    """The type of a message that the ledger wrote about a task. On a message with a `via`, it is only a claim."""

    TASK = auto()  # an offer to an outside agent
    ACK = auto()
    STATUS = auto()
    QUESTION = auto()
    DONE = auto()
    BLOCKED = auto()
    CANCELLED = auto()
    WITHDRAWN = auto()  # another agent has the task now


class MessageKind(StrEnum):
    """What a message is to its task. Only the ledger sets it, so no text and no sender can claim one."""

    PLAIN = auto()
    TASK = auto()  # the task's own text
    ACK = auto()
    CHECKPOINT = auto()
    HINT = auto()
    HANDOFF = auto()
    RELAYED = auto()  # an instruction that is not in an owner's own words
    RESULT = auto()
    YES = auto()  # leave to pay


class EventKind(StrEnum):
    """What an event reports."""

    ACK = auto()
    ANSWER = auto()
    ANSWERED = auto()
    APPROVED = auto()
    ASKED = auto()
    BLOCKED = auto()
    BRANCH = auto()
    BUDGET = auto()
    CANCELLED = auto()
    CHANGED = auto()
    CHECKED = auto()
    CLEANED = auto()
    COMPACTED = auto()
    CREATED = auto()
    DEAF = auto()
    DEATH = auto()
    DEBATE = auto()
    DELAYED = auto()  # by an outage
    DENIED = auto()
    DONE = auto()
    DOWNTIME = auto()
    DUE = auto()
    ERROR = auto()
    EXPIRED = auto()
    FAILED = auto()
    FILE = auto()
    FOLDER = auto()
    FORGED = auto()
    GIVEN = auto()
    HANDOFF = auto()
    JOINED = auto()
    LATE = auto()
    LEAD = auto()
    LEFT = auto()
    MCP = auto()
    MISSED = auto()
    MOVED = auto()  # to a backup, in an outage
    NOTE = auto()
    OFFLINE = auto()
    ONLINE = auto()
    OUTAGE = auto()
    PAIRED = auto()
    PASSED = auto()
    PAYMENT = auto()
    PERMITTED = auto()
    PRIVACY = auto()
    RECOVERED = auto()
    REGISTRY = auto()
    REMINDER = auto()
    RESTORED = auto()
    RETRY = auto()
    SAID = auto()
    SCHEDULE = auto()
    SETTINGS = auto()
    SET_ASIDE = "set-aside"
    SKIPPED = auto()
    STALL = auto()
    STUCK = auto()
    SWITCH = auto()
    SYNC = auto()
    TAKEOVER = auto()
    TOKEN = auto()
    UNPRICED = auto()
    UPDATED = auto()  # a task's priority, dates or hold
    VERDICT = auto()
    VOID = auto()


class BudgetUnit(StrEnum):
    DOLLARS = auto()  # in millionths
    TOKENS = auto()  # of a model with no known price
    STARTS = auto()  # of a program that reports no cost


class TaskState(StrEnum):
    TASK = "TASK"
    ACK = "ACK"
    DONE = "DONE"
    BLOCKED = "BLOCKED"
    CANCELLED = "CANCELLED"


class TaskPriority(StrEnum):
    HIGH = auto()
    NORMAL = auto()
    LOW = auto()


class Wait(StrEnum):
    APPROVAL = auto()
    ANSWER = auto()
    TASKS = auto()
    BUDGET = auto()
    OWNER = auto()
    PROVIDER = auto()
    START = auto()
    HOLD = auto()


class BranchState(StrEnum):
    WORKING = auto()  # an open task has it
    STOPPED = auto()  # its task was cancelled, and what that left is still to be committed
    READY = auto()  # it waits for the owner
    MERGED = auto()
    DISCARDED = auto()
    EMPTY = auto()  # its task changed nothing


class BranchAction(StrEnum):
    MERGE = auto()
    PUSH = auto()


class RunKind(StrEnum):
    # One of these four holds a task. Only the first takes up its agent; all other kinds are short runs.
    TASK = auto()  # one attempt
    CHECK = auto()  # a command checks the result
    REVIEW = auto()  # an agent checks the result
    DEBATE = auto()  # one turn
    CHAT = auto()
    HINT = auto()
    VERDICT = auto()
    ANSWER = auto()


class RunState(StrEnum):
    READY = auto()
    RUNNING = auto()
    WAITING = auto()
    ENDED = auto()


class ApprovalKind(StrEnum):
    SPEND = auto()
    ACTION = auto()  # a tool call that always needs a yes
    QUESTION = auto()
    BUDGET = auto()
    OUTCOME = auto()  # did an interrupted payment go through?
    GRANT = auto()  # an AUTHORIZED tag typed in advance
    CHANGE = auto()  # an owner operation that was proposed, or done on the owner's word
    DELIVERIES = auto()  # are those that wait at a hook to be run?


class ApprovalState(StrEnum):
    PENDING = auto()
    APPROVED = auto()  # and not yet used
    USED = auto()
    DENIED = auto()
    EXPIRED = auto()
    VOID = auto()


class Payer(StrEnum):
    CREWLINE = auto()
    ASKER = auto()


class PaymentState(StrEnum):
    RESERVED = auto()
    STARTED = auto()
    PAID = auto()
    RECORDED = auto()  # approved and counted, but paying is up to someone else
    TO_PAY = auto()  # approved and counted; with no payment command, the owner has yet to pay it by hand
    UNKNOWN = auto()
    FAILED = auto()
    RELEASED = auto()


class View(StrEnum):
    """How an outbox row is drawn. All but NOTE are drawn at delivery, from the row that `subject` names."""

    NOTE = auto()
    TASK = auto()
    STUCK = auto()
    APPROVAL = auto()
    SPENDING = auto()
    AUDIT = auto()
    FILE = auto()
    WORKSPACE = auto()  # `text` is a path in it, and `subject` the page
    SCHEDULE = auto()
    REMINDER = auto()  # `subject` is the firing
    DIGEST = auto()
    LIST = auto()  # `title` names the list, and `subject` is the page


class Priority(IntEnum):
    DECISION = -1  # a request's first card, which waits behind nothing
    URGENT = 0  # alerts
    ANSWER = 1  # results and replies
    ROUTINE = 2  # sent without a sound
