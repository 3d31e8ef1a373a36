"""Brings the ledger in line with the settings when the service starts."""

from orchestrator.ledger.money import budgets
from orchestrator.ledger.outside import presence
from orchestrator.ledger.runs import runs
from orchestrator.ledger.schedules import schedules
from orchestrator.ledger.team import days, preferences, roster
from orchestrator.ledger.upkeep import restoring, sessions, stray_projects, switches
from orchestrator.ledger.work import claims, provider_waits
from orchestrator.store import schema as db
from orchestrator.store.states import AgentKind, RunKind, RunState
from orchestrator.store.tx import Tx


def start_up(tx: Tx, *, alone: bool = False) -> None:
    """Make the roster match the configuration. The time that Crewline was down counts against nobody.

    A service that is sure to be alone need not wait for the leases of its dead predecessor.
    """
    if alone:
        leased = (db.runs.c.state == RunState.RUNNING, db.runs.c.lease_until.is_not(None))
        db.runs.update_all(tx, *leased, lease_until=tx.now)
    follow_settings(tx, team_changed=True)
    for project in db.projects.all(tx):
        switches.restart_clocks(tx, project.name)
    restoring.note_start(tx)


def follow_settings(tx: Tx, *, team_changed: bool) -> None:
    """All that follows from the settings, at a start and after an edit alike."""
    switches.add_configured(tx)
    days.follow_zone(tx)
    for project in db.projects.all(tx):
        preferences.drop_lapsed(tx, project.name)
        if team_changed:
            _follow_team(tx, project.name)
    budgets.reconsider(tx)
    schedules.follow_zone(tx)
    stray_projects.tell(tx)
    sessions.end_lapsed(tx)


def _follow_team(tx: Tx, project: str) -> None:
    roster.enrol(tx, project)
    ours = roster.configured(tx, project)
    unlisted = [agent for agent in roster.team(tx, project) if agent.name not in ours]
    gone = [agent for agent in unlisted if agent.configured or agent.name in tx.config.agents]
    for agent in gone:  # taking it out of the settings is the owner's own word on the lead
        db.agents.update(tx, agent, active=False, position=roster.AFTER_THE_CONFIGURED)
        if agent.kind is AgentKind.MODEL:  # or a new agent of that name would not run on the model that its card shows
            roster.choose_model(tx, agent, None)
    db.agents.update_all(tx, db.agents.c.project == project, db.agents.c.name.not_in(list(ours)), configured=False)
    for agent in gone:
        presence.hand_over(tx, agent)
    outside = [agent.name for agent in roster.team(tx, project) if agent.kind is AgentKind.EXTERNAL]
    stranded = (db.runs.c.project == project, db.runs.c.agent.in_(outside), db.runs.c.kind != RunKind.TASK, runs.LIVE)
    while run := db.runs.first(tx, *stranded):
        claims.fail(tx, run, f"{run.agent} now works outside Crewline.")
    provider_waits.reconsider(tx, project)
    schedules.report_orphans(tx, project)
