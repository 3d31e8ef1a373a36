"""Every table. Invariants are constraints; a change here needs a migration, and a test compares the two."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import CheckConstraint, Index, UniqueConstraint, text

from orchestrator.protocol.causes import Cause
from orchestrator.store.mapping.records import Record, Records, Refers
from orchestrator.store.states import (
    AgentKind,
    ApprovalKind,
    ApprovalState,
    BranchAction,
    BranchState,
    BudgetUnit,
    EventKind,
    MessageKind,
    Mode,
    Payer,
    PaymentState,
    Presence,
    RunKind,
    RunState,
    TaskPriority,
    TaskState,
    Via,
    View,
    Wait,
)

ProjectName = Annotated[str, Refers("projects.name")]
PlaceId = Annotated[int, Refers("places.id")]
TaskId = Annotated[int, Refers("tasks.id")]
RunId = Annotated[int, Refers("runs.id")]
ApprovalId = Annotated[int, Refers("approvals.id")]
ScheduleId = Annotated[int, Refers("schedules.id")]

HOLDING = (RunKind.TASK, RunKind.CHECK, RunKind.REVIEW, RunKind.DEBATE)


def partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """An index of only some rows, on Postgres too. Saying that here would make every command import that dialect."""
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


@dataclass(frozen=True, kw_only=True)
class Project(Record):
    name: str
    mode: Mode = Mode.NORMAL  # the stricter of its own switch and the one for everything


@dataclass(frozen=True, kw_only=True)
class Place(Record):
    """Where work was asked for and where its news goes. With no front end it is the home chat, wherever that is."""

    project: ProjectName
    frontend: str = ""
    chat: str = ""
    topic: str = ""
    remembers_after: int = 0  # the message after which the conversation started afresh


@dataclass(frozen=True, kw_only=True)
class Agent(Record):
    project: ProjectName
    name: str
    kind: AgentKind
    model: str = ""
    role: str = ""
    backup: str | None = None
    position: int  # the lowest is the lead
    active: bool = True
    free_since: datetime  # from when it could have claimed a queued task
    configured: bool = True  # it is in the settings; any other has registered
    via: Via | None = None
    address: str = ""  # where that gateway reaches it
    timeout_seconds: int | None = None  # for its way in, unless the settings give it one
    presence: Presence = Presence.ONLINE
    reason: str = ""  # why it is offline, or why it left
    held_offline: bool = False  # by an owner, so that a heartbeat does not bring it back
    last_seen: datetime | None = None
    deadline: datetime | None = None  # when its silence means offline; None if it is not expected to be present


@dataclass(frozen=True, kw_only=True)
class Task(Record):
    project: ProjectName
    place_id: PlaceId
    name: str
    text: str
    requester: str
    assignee: str
    root_id: TaskId | None = None  # the first task of its job; None for that task itself
    parent_id: TaskId | None = None
    schedule_id: ScheduleId | None = None
    follows_id: TaskId | None = None  # the closed task that this one goes on from
    repo: str | None = None
    branch: str | None = None  # its name; subtasks and follow-ups share it
    hook: str = ""  # the one whose delivery gave it
    watch: str = ""  # the page whose change gave it
    may_spend: bool = False  # that hook or watch let its jobs pay within the tiers
    depth: int = 0
    reviewer: str | None = None
    check: str | None = None
    check_by: str | None = None  # the agent that named the check; None means an owner
    checks_passed: int = 0
    draft: str | None = None  # a result that has not passed its checks
    speakers: list[str] | None = None  # for a debate, who has each turn
    turn: int = 0
    priority: TaskPriority = TaskPriority.NORMAL
    start: datetime | None = None
    due: datetime | None = None
    warn_at: datetime | None = None  # when the owner is to hear that it is nearly due
    held_by: int | None = None  # the task that was put on hold: this one, or one above it
    state: TaskState = TaskState.TASK
    waiting_on: Wait | None = None
    deadline: datetime | None = None
    attempt: int = 0
    blocks: int = 0
    blocks_by_assignee: int = 0
    taken_over: bool = False
    handoffs: int = 0
    handed_by: str | None = None
    handoff: str = ""  # what was said with the latest handoff
    deaths: int = 0
    note: str = ""  # the latest progress, or the reason for a block
    cause: str = ""  # while it is stuck, a digest of the reason; empty if it shares its card with no other
    stuck_card: str = ""  # the merge key of that card
    stuck_event: int = 0  # the event with which it last got stuck
    activity: str = ""  # the step that its holder is at
    quiet: bool = False  # no card, and no message unless it has something to report
    outside: bool = True  # its text is not just what an owner typed
    result: str | None = None
    closed_at: datetime | None = None

    @property
    def root(self) -> int:
        return self.root_id or self.id

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    @property
    def hold(self) -> bool:
        return self.held_by is not None and self.is_open

    @property
    def shown_wait(self) -> Wait | None:
        """What people and agents are told that it waits on. A hold comes before all but being stuck."""
        return Wait.HOLD if self.hold and self.waiting_on is not Wait.OWNER else self.waiting_on


@dataclass(frozen=True, kw_only=True)
class Dependency(Record):
    task_id: TaskId
    needs_id: TaskId
    asked: bool = False  # that one was cancelled, and whoever gave the task has been asked
    waived: bool = False  # and has said to go on without it


@dataclass(frozen=True, kw_only=True)
class Branch(Record):
    """Work in a repository. The commits themselves are on the disk of one machine."""

    project: ProjectName
    repo: str
    name: str
    task_id: TaskId  # the latest task that was given a checkout of it
    state: BranchState = BranchState.WORKING
    machine: str = ""  # empty until it is begun, and after a restore
    target: str = ""  # the owner's branch that it starts from, and is merged into
    by_url: bool = False  # so a merge goes straight to the remote
    has_remote: bool = False
    base: str = ""  # the commit of the target that its diff is measured from
    parents: list[str] | None = None  # of that task's one commit; None until its checkout is begun
    commit: str = ""
    summary: str = ""
    diff_id: int | None = None  # an attachment
    conflicts: list[str] | None = None  # the files in which it has one that is not resolved
    wanted: BranchAction | None = None  # by the owner, and not yet done
    note: str = ""  # why that last failed
    pushed: str = ""  # the commit
    tidy: bool = True  # False while there is something to do on the disk


@dataclass(frozen=True, kw_only=True)
class Note(Record):
    project: ProjectName
    agent: str
    text: str
    is_decision: bool = False  # shared with the whole team


@dataclass(frozen=True, kw_only=True)
class Run(Record):
    """The leased, durable unit of work."""

    project: ProjectName
    place_id: PlaceId
    agent: str
    kind: RunKind
    prompt: str = ""
    task_id: TaskId | None = None
    root_id: TaskId | None = None
    approval_id: int | None = None  # what a short run decides, or what a waiting run waits for
    state: RunState = RunState.READY
    lane: int = 0  # an agent's queue is taken from the lowest lane first
    overtaken: int = 0  # by so many later runs
    fence: int = 0
    lease_until: datetime | None = None
    cursor: int = 0  # the last message that the agent has been shown
    reminded: bool = False
    draft: str | None = None  # the answer so far, where the chat can show it while it is written
    idle_since: datetime | None = None  # from when an outside agent has said nothing new
    offered: bool = False  # an outside agent has been sent the task
    worker: str = ""  # the `crewline worker` that holds it; empty for a service
    deadline: datetime | None = None  # when a turn of conversation counts as hung; other kinds go by their task's
    message_id: int | None = None  # the outside agent's message that a turn of conversation answers
    speaker: str = ""  # the person who began a turn of conversation
    rank: int = 0  # theirs, which is an owner's only for words that they typed; 0 for any other run
    seen_outside: bool = True  # the turn has been shown words that an owner did not type
    deaths: int = 0
    outages: list[int] | None = None  # those that it waits on; the end of any one lets it choose a model again
    failures: int = 0  # of its next model call, with no clear cause

    @property
    def holds_task(self) -> bool:
        return self.kind in HOLDING


@dataclass(frozen=True, kw_only=True)
class Step(Record):
    """One entry in a run's append-only transcript."""

    run_id: RunId
    kind: str
    body: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Toolset(Record):
    """The descriptions of some tools, which all transcripts that were given just these share."""

    digest: str
    tools: str  # as JSON


@dataclass(frozen=True, kw_only=True)
class Message(Record):
    project: ProjectName
    room: str
    sender: str
    recipient: str | None = None
    text: str
    kind: MessageKind = MessageKind.PLAIN
    type: str = ""  # what outside agents see, and may set as they like
    reply_to: int | None = None
    task_id: int | None = None
    via: Via | None = None  # None for what Crewline, its agents and the owner say
    label: str = ""  # what a bridge client called itself, which proves nothing
    private: bool = False  # for its sender, its recipient and the owner only
    internal: bool = False  # kept as history, but not passed to outside agents: it is held, or they have it already
    stamp: int | None = None  # the bridge's time in milliseconds, which always rises
    outside: bool = True  # False only for what an owner typed, and for an answer made from nothing else


@dataclass(frozen=True, kw_only=True)
class Member(Record):
    """Someone's place in a room."""

    project: ProjectName
    room: str
    name: str
    role: str = ""
    cursor: int = 0  # all up to this message has been read
    taken: dict[str, int] | None = None  # and so has all from these senders, up to a later one
    last_seen: datetime
    present: bool = True


@dataclass(frozen=True, kw_only=True)
class Event(Record):
    project: ProjectName
    kind: EventKind
    task_id: TaskId | None = None
    headline: str
    detail: str = ""
    once: str | None = None  # set on news that must not be told twice


@dataclass(frozen=True, kw_only=True)
class Approval(Record):
    key: str  # random, so that a button from another database never fits
    project: ProjectName
    place_id: PlaceId
    kind: ApprovalKind
    state: ApprovalState = ApprovalState.PENDING
    task_id: TaskId | None = None
    root_id: TaskId | None = None
    run_id: RunId | None = None
    call: str | None = None  # which request of that run; asking again finds this row
    by_tag: bool = False  # asked for with no such key, so the verdict goes back as a message
    asker: str
    peer: str | None = None  # the agent that decides; None means an owner
    text: str  # the purpose or the question
    action: str = ""  # exactly what a yes allows
    subject: str = ""  # the budget or the payment in question
    amount: int | None = None
    currency: str = "USD"  # of a spend's or a grant's amount
    unit: BudgetUnit = BudgetUnit.DOLLARS  # what a budget counts
    payee: str = ""
    payer: Payer | None = None
    tier: int | None = None
    why: str = ""
    choices: list[str] | None = None
    change: dict[str, Any] | None = None  # the owner operation that a yes carries out, and the one that undoes it
    answer: str = ""
    decided_by: str | None = None
    decided_at: datetime | None = None
    deadline: datetime | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Payment(Record):
    key: str  # random, and the payment command's idempotency key
    project: ProjectName
    approval_id: ApprovalId
    task_id: TaskId
    root_id: TaskId
    agent: str
    amount: int  # cents; 0 if words left it unclear
    currency: str = "USD"  # never add up amounts without comparing this
    payee: str  # folded, for comparing
    attempt: int  # the attempts made in the whole job when it was asked for
    state: PaymentState = PaymentState.RESERVED
    attended: bool = False  # an owner approved it
    started_at: datetime | None = None
    deadline: datetime | None = None
    ran: str = ""
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class ModelCall(Record):
    """One model call. Until it is settled, `cost` and `unpriced` hold its worst case."""

    project: ProjectName
    run_id: RunId
    task_id: TaskId | None = None
    root_id: TaskId | None = None
    agent: str
    starts_at: datetime
    cost: int  # millionths of a dollar
    unpriced: int  # tokens of a model with no known price
    covered: int = 0  # what it would have cost without the agent's subscription; no budget counts that
    tokens: int = 0
    settled: bool = False
    estimated: bool = False  # the provider has reported nothing, so the charge is Crewline's guess


@dataclass(frozen=True, kw_only=True)
class Outage(Record):
    """A provider that does not serve. Only one that the owner was told of is kept once it is over."""

    address: str
    key: str  # the variable's name
    model: str  # empty where it stops every model
    cause: Cause
    text: str  # the latest failure
    since: datetime
    failed_at: datetime
    not_before: datetime  # the next probe
    probes: int = 0  # that have failed
    probe_run: int | None = None  # with the fence, the claim that is probing
    probe_fence: int = 0
    told: bool = False
    deadline: datetime | None = None  # only while work waits
    ended_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Schedule(Record):
    project: ProjectName
    place_id: PlaceId
    spec: str
    zone: str  # in which `deadline` was worked out
    deadline: datetime | None  # the next due time
    agent: str = ""  # none for a reminder or the daily digest
    reminder: bool = False
    text: str = ""
    repo: str | None = None  # that its tasks work in
    skips_missed: bool = False
    outside: bool = True  # its text is not just what an owner typed
    quiet: bool = False
    watch: str = ""  # the page whose change it waits for
    spend: bool = False  # the jobs that a change begins may pay within the tiers
    proposed_in: int | None = None  # the job in which an agent proposed it
    look_at: datetime | None = None  # since when a look at that page is due
    look_failures: int = 0  # in a row
    failures: int = 0
    paused: bool = False
    deleted: bool = False


@dataclass(frozen=True, kw_only=True)
class Firing(Record):
    schedule_id: ScheduleId
    due: datetime
    task_id: TaskId | None = None
    missed: bool = False
    skipped: str = ""  # why no task was made
    done: bool = False  # a reminder has been dealt with
    snoozed_until: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Page(Record):
    """A watched page, as it was when its schedule last gave a task, or first looked."""

    schedule_id: ScheduleId
    url: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Delivery(Record):
    """What came to a hook. Once it has its task or is dropped, it is kept without its words, to know it again."""

    project: ProjectName
    hook: str
    key: str
    agent: str
    may_spend: bool
    text: str = ""  # the hook's own
    payload: str = ""  # quoted
    held: bool = False  # it has had to wait for the owner
    approval_id: ApprovalId | None = None  # the card on which it waits now
    deadline: datetime | None = None  # from when its task is to be made
    task_id: TaskId | None = None


@dataclass(frozen=True, kw_only=True)
class Outgoing(Record):
    """A message for the owner. Rows with a merge key are cards: a change raises `version` instead of adding a row."""

    place_id: PlaceId
    view: View
    priority: int
    silent: bool = False  # routine news is silent anyway
    kind: str = ""  # of the event that it reports
    subject: int | None = None
    task_id: TaskId | None = None
    title: str = ""
    text: str = ""
    prose: str = ""
    buttons: list[list[list[str]]] | None = None  # rows of [label, data]
    merge_key: str | None = None
    version: int = 1
    pending: bool = True
    failures: int = 0
    strikes: int = 0  # the failures that were the message's own, or that may have delivered it
    not_before: datetime | None = None
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Attachment(Record):
    """A file for the owner, as it was when it was sent."""

    name: str
    content: bytes


@dataclass(frozen=True, kw_only=True)
class Post(Record):
    """One chat message that carries a part of an outbox row."""

    outgoing_id: Annotated[int, Refers("outbox.id")]
    frontend: str
    chat: str
    message: str
    digest: str = ""  # of what it shows, so that an edit that changes nothing is not sent


@dataclass(frozen=True, kw_only=True)
class Update(Record):
    """Something a front end received, stored before it is confirmed."""

    source: str
    key: str
    body: dict[str, Any]
    handled: bool = False
    read_only: list[str] | None = None  # once a switch has passed it: the projects that were read-only before that
    moot: bool = False  # a later message has passed it, and cancelled the task that it replies to


@dataclass(frozen=True, kw_only=True)
class Preference(Record):
    """Something that was settled in chat rather than in a file."""

    name: str
    value: str


@dataclass(frozen=True, kw_only=True)
class Token(Record):
    holder: str
    digest: str
    project: str | None = None  # None for the owner's


@dataclass(frozen=True, kw_only=True)
class BoardSession(Record):
    """Someone's way into the board: a link that works once, or the browser that has used one."""

    digest: str
    is_link: bool
    name: str
    rank: int
    person: str = ""  # their id on Telegram; empty for a terminal or the owner token
    token: str = ""  # the digest of the owner token that asked for it
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Receipt(Record):
    """Proof that a request or a file was acted on, with the answer to give if it comes again."""

    source: str
    key: str
    body: dict[str, Any]
    deadline: datetime | None = None  # after which it may be forgotten


@dataclass(frozen=True, kw_only=True)
class File(Record):
    """A workspace file on its way between machines."""

    project: ProjectName
    path: str
    digest: str  # empty once it is deleted
    content: bytes
    executable: bool = False


@dataclass(frozen=True, kw_only=True)
class FileChange(Record):
    """A change to a file of the plain workspace, seen while a step of this task was under way."""

    project: ProjectName
    task_id: TaskId
    sure_of: int | None  # the lowest task that surely made it, itself or through a subtask
    path: str
    old_digest: str  # empty where there is no file
    old_mode: int
    new_digest: str
    new_mode: int
    undone: bool = False


@dataclass(frozen=True, kw_only=True)
class Undo(Record):
    """An owner's wish to take back a task's changes to files."""

    task_id: TaskId
    place_id: PlaceId
    asker: str
    done: bool = False


@dataclass(frozen=True, kw_only=True)
class Commit(Record):
    """A process's latest batch of writes, by which it learns whether a COMMIT that got no answer has worked."""

    writer: str
    number: int


HAS_DEADLINE = "deadline IS NOT NULL"

projects = Records(Project, "projects", UniqueConstraint("name"))
places = Records(Place, "places", UniqueConstraint("frontend", "chat", "topic", "project"))
agents = Records(Agent, "agents", UniqueConstraint("project", "name"))
tasks = Records(
    Task,
    "tasks",
    partial("one_open_task_per_name", "project", "name", where="closed_at IS NULL", unique=True),
    Index("tasks_by_name", "name", "project"),  # with the project first, SQLite would read all its tasks for any query
    partial("open_tasks", "project", "id", where="closed_at IS NULL"),
    partial("closed_tasks", "project", "closed_at", "id", where="closed_at IS NOT NULL"),
    partial("closed_tasks_by_agent", "project", "assignee", "closed_at", "id", where="closed_at IS NOT NULL"),
    partial("tasks_by_deadline", "deadline", where=HAS_DEADLINE),
    partial("tasks_by_warning", "warn_at", where="warn_at IS NOT NULL"),
    partial("tasks_by_root", "root_id", where="root_id IS NOT NULL"),
    partial("tasks_by_schedule", "schedule_id", "id", where="schedule_id IS NOT NULL"),
    partial("tasks_by_parent", "parent_id", where="parent_id IS NOT NULL"),
    partial("tasks_by_branch", "branch", where="branch IS NOT NULL"),
    CheckConstraint("(closed_at IS NULL) = (state IN ('TASK', 'ACK', 'BLOCKED'))", name="closed_matches_state"),
)
dependencies = Records(
    Dependency, "dependencies", UniqueConstraint("task_id", "needs_id"), Index("dependencies_by_need", "needs_id")
)
branches = Records(Branch, "branches", UniqueConstraint("name"))
notes = Records(Note, "notes", Index("notes_by_agent", "project", "agent"))
runs = Records(
    Run,
    "runs",
    partial(
        "one_holder_per_task",
        "task_id",
        where="kind IN ('task', 'check', 'review', 'debate') AND state <> 'ended'",
        unique=True,
    ),
    Index("runs_by_state", "state", "agent"),
    Index("runs_by_lane", "state", "agent", "lane", "id"),
    Index("runs_by_task", "task_id"),
    partial("runs_by_deadline", "deadline", where=HAS_DEADLINE),
)
steps = Records(Step, "steps", Index("steps_by_run", "run_id", "id"))
toolsets = Records(Toolset, "toolsets", UniqueConstraint("digest"))
messages = Records(
    Message,
    "messages",
    Index("messages_by_room", "project", "room", "id"),
    partial("messages_by_recipient", "recipient", "id", where="recipient IS NOT NULL"),
    partial("messages_by_stamp", "stamp", where="stamp IS NOT NULL"),
)
members = Records(Member, "members", UniqueConstraint("project", "room", "name"))
events = Records(Event, "events", Index("events_by_task", "task_id", "id"), UniqueConstraint("project", "once"))
approvals = Records(
    Approval,
    "approvals",
    UniqueConstraint("key"),
    UniqueConstraint("run_id", "call"),
    partial("approvals_by_deadline", "deadline", where=HAS_DEADLINE),
    Index("approvals_by_state", "state", "kind"),
    Index("approvals_by_root", "root_id"),
)
payments = Records(
    Payment,
    "payments",
    UniqueConstraint("key"),
    UniqueConstraint("approval_id"),
    partial("payments_by_deadline", "deadline", where=HAS_DEADLINE),
    Index("payments_by_root", "root_id"),
    Index("payments_by_start", "project", "started_at"),
    partial("payments_to_pay", "project", "state", where="state = 'to_pay'"),
    CheckConstraint("amount >= 0", name="amount_not_negative"),
)
calls = Records(
    ModelCall,
    "calls",
    Index("calls_by_start", "project", "starts_at"),
    Index("calls_by_agent", "project", "agent", "starts_at"),
    Index("calls_by_root", "root_id"),
    Index("calls_by_run", "run_id"),
)
outages = Records(
    Outage,
    "outages",
    partial("one_open_outage", "address", "key", "model", "cause", where="ended_at IS NULL", unique=True),
)
schedules = Records(Schedule, "schedules", partial("schedules_by_deadline", "deadline", where=HAS_DEADLINE))
firings = Records(
    Firing, "firings", UniqueConstraint("schedule_id", "due"), Index("firings_by_miss", "schedule_id", "missed")
)
pages = Records(Page, "pages", UniqueConstraint("schedule_id"))
deliveries = Records(
    Delivery,
    "deliveries",
    Index("deliveries_by_key", "hook", "key"),
    Index("deliveries_by_time", "hook", "created_at"),
    partial("deliveries_by_card", "approval_id", where="approval_id IS NOT NULL"),
    partial("deliveries_by_deadline", "deadline", where=HAS_DEADLINE),
)
outbox = Records(
    Outgoing,
    "outbox",
    Index("outbox_by_merge_key", "merge_key"),
    partial("outbox_by_task", "task_id", where="task_id IS NOT NULL"),
    partial("outbox_by_retry", "not_before", where="not_before IS NOT NULL"),
    Index("outbox_queue", "pending", "priority", "id"),
)
attachments = Records(Attachment, "attachments")
posts = Records(
    Post, "posts", Index("posts_by_message", "frontend", "chat", "message"), Index("posts_by_row", "outgoing_id")
)
updates = Records(Update, "updates", UniqueConstraint("source", "key"), Index("updates_queue", "handled", "id"))
preferences = Records(Preference, "preferences", UniqueConstraint("name"))
tokens = Records(Token, "tokens", UniqueConstraint("digest"))
sessions = Records(BoardSession, "sessions", UniqueConstraint("digest"))
receipts = Records(
    Receipt,
    "receipts",
    UniqueConstraint("source", "key"),
    partial("receipts_by_deadline", "deadline", where=HAS_DEADLINE),
)
files = Records(File, "files", UniqueConstraint("project", "path"))
file_changes = Records(
    FileChange, "file_changes", Index("file_changes_by_task", "task_id"), Index("file_changes_by_path", "path", "id")
)
undos = Records(Undo, "undos", partial("one_undo_at_a_time", "task_id", where="NOT done", unique=True))
commits = Records(Commit, "commits", UniqueConstraint("writer"))

for small in (projects, places, agents, preferences, commits):
    small.keep_by()
tasks.keep_by("closed_at")
tasks.keep_by("parent_id")
dependencies.keep_by("task_id")
notes.keep_by("project")
runs.keep_by("state")
runs.keep_by("task_id")
messages.keep_by("project", "room")
approvals.keep_by("state", "kind")
approvals.keep_by("state")
payments.keep_by("project")
calls.keep_by("root_id")
outages.keep_by("ended_at")
outbox.keep_by("merge_key")
outbox.keep_by("pending")
posts.keep_by("outgoing_id")
updates.keep_by("handled")
