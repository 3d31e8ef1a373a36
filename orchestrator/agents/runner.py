"""The run loop: one step at a time, each saved before the next begins."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from orchestrator.agents import check_run, checkouts, drafts, model_call, program_turn, prompts, tool_call, transcript
from orchestrator.agents.host import mirror, writers
from orchestrator.agents.model_call import Answer
from orchestrator.agents.models import Model, Models
from orchestrator.agents.providers.base import Reply, Said, Stop
from orchestrator.agents.tools import skills
from orchestrator.agents.tools.base import HeldRun
from orchestrator.agents.transcript import Kind, Transcript
from orchestrator.ledger.journal import events
from orchestrator.ledger.money import budgets
from orchestrator.ledger.runs import runs
from orchestrator.ledger.talk import model_replies, turns
from orchestrator.ledger.team import roster
from orchestrator.ledger.work import branches, claims, tasks
from orchestrator.ledger.work.branches import Saved
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.names import CONSTITUTION, MAX_CONSTITUTION
from orchestrator.protocol.text import clip, one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.sources import read_text
from orchestrator.store.schema import Branch, Run
from orchestrator.store.states import EventKind, RunKind
from orchestrator.store.tx import Tx

MAX_SUMMARY = 20_000
BYTES_PER_TOKEN = 3  # on the low side, so that compaction comes early rather than late
WORTH_SHORTENING = 30_000  # tokens; a summary of a shorter history would save a budget too little


async def work(held: HeldRun, models: Models, lineup: Sequence[AgentConfig]) -> None:
    """Take a run's steps until the ledger says that the claim is over, or the worker stops.

    The `lineup` holds the agent's settings for its own model, and then for each fallback.
    """
    if held.run.kind is RunKind.CHECK:
        return await check_run.work(held)
    agent, constitution, catalogue = lineup[0], _constitution(held), await skills.catalogue(held)
    limits, story, name = held.settings.config.tasks, Transcript(max_tokens=agent.max_tokens), held.run.agent
    model = await models.get(name, agent, held.settings)
    while not held.stopping:
        story = await held.store.write(_catch_up, held, agent, model, constitution, catalogue, story)
        if story.turns and isinstance(said := story.turns[-1], Said):
            await checkouts.lend_uploads(held, said.text)
        if story.pending:
            if (repeats := story.repeats()) >= limits.max_repeats:
                tool = one_line(story.pending[0].call.name, 64)
                raise CrewlineError(f"{name} made the same {tool} call {repeats} times in a row.")
            await tool_call.perform(held, story.pending[0])
        elif story.replies >= limits.max_steps:
            raise CrewlineError(f"{name} used all {limits.max_steps} steps (tasks.max_steps) without finishing.")
        elif answer := await (_call_program if agent.command else _call_model)(held, models, lineup, story):
            model = answer.model
            if not await _take(held, story, answer):
                break
    return None


async def _call_model(held: HeldRun, models: Models, lineup: Sequence[AgentConfig], story: Transcript) -> Answer:
    if held.run.draft is None or story.summarising:
        return await model_call.call(held, models, lineup, story.request)
    async with drafts.drafting(held) as on_text:
        return await model_call.call(held, models, lineup, replace(story.request, on_text=on_text))


async def _call_program(
    held: HeldRun, models: Models, lineup: Sequence[AgentConfig], story: Transcript
) -> Answer | None:
    """Call a command agent, and sync the workspace, which it uses without any tool of ours."""
    await mirror.sync(held.store, held.settings)
    async with writers.step(held.store, held.settings, held.run):
        answer = await program_turn.Turn(held, story).take(partial(model_call.call, held, models, lineup))
    await mirror.sync(held.store, held.settings)
    return answer


def _constitution(held: HeldRun) -> str:
    text = read_text(held.settings.home / CONSTITUTION).strip()
    if len(text) > MAX_CONSTITUTION:  # cutting it short would drop rules unnoticed
        raise CrewlineError(f"{CONSTITUTION} has {len(text):,} characters. Shorten it to {MAX_CONSTITUTION:,}.")
    return text


def _catch_up(
    tx: Tx, held: HeldRun, agent: AgentConfig, model: Model, constitution: str, catalogue: str, story: Transcript
) -> Transcript:
    """Read what is saved. Before a model call, add the opening or whatever has been said to the agent since."""
    run, redact = runs.proceed(tx, held.claim), held.settings.redact
    held.require_current(tx)
    if agent.command:  # it reads what it likes, also in a turn that a model opened
        turns.saw_outside(tx, run)
    story = story.caught_up(tx, run)
    if story.pending or story.summarising:
        return story
    if roster.config_of(tx, run.project, run.agent).model != agent.model:
        raise runs.Paused  # given back, and at once claimed again with the new model
    if agent.model and story.can_shrink and _is_too_long(tx, run, agent, model, story) and not _is_paused(story):
        runs.save_step(tx, run, Kind.SUMMARISE, {"text": prompts.SUMMARISE})
        return story.caught_up(tx, run)
    said = []
    if not story.turns:
        system = prompts.system(tx, run, constitution, tools=list(held.tools) if agent.model or agent.preset else None)
        if catalogue:
            system += f"\n\n{catalogue}"
            turns.saw_outside(tx, run)  # the owner did not type the descriptions
        specs = (tool.spec for tool in held.tools.values() if tool.listed)
        story = story.extended([transcript.save_opening(tx, run, redact(system), specs)])
        said.append(prompts.opening(tx, run))
    if unread := runs.take_unread(tx, run):
        said.append(prompts.news(unread))
    elif story.turns and isinstance(story.turns[-1], Reply) and not _is_paused(story):
        said.append("Go on.")
    return story.extended([transcript.save(tx, run, Said(redact("\n\n".join(said))))]) if said else story


def _is_too_long(tx: Tx, run: Run, agent: AgentConfig, model: Model, story: Transcript) -> bool:
    """Whether the history has outgrown the agent's context, or what is left of the job's budget."""
    if (tokens := story.request.tokens(BYTES_PER_TOKEN)) > agent.context_tokens:
        return True
    if tokens <= WORTH_SHORTENING:
        return False
    return budgets.is_tight(tx, run, model.least_charge(model.pricing.worst_case(story.request)))


def _is_paused(story: Transcript) -> bool:
    return isinstance(last := story.turns[-1], Reply) and last.stop is Stop.PAUSED


async def _take(held: HeldRun, story: Transcript, answer: Answer) -> bool:
    """Take an answer. One that may close a task in a repository is taken together with a commit of the work."""
    try:
        saved = None if answer.reply.calls or story.summarising else await checkouts.save(held)
    except CrewlineError:
        await held.store.write(answer.settle, held.claim)
        raise
    return await held.store.write(_take_answer, held, story, answer, saved)


def _take_answer(tx: Tx, held: HeldRun, story: Transcript, answer: Answer, saved: tuple[Branch, Saved] | None) -> bool:
    """Save a reply and act on it in one transaction. False once the claim is over."""
    if saved and runs.holding(tx, held.claim):
        branches.record(tx, *saved)
    answer.settle(tx, held.claim)
    reply, run = answer.reply, runs.holding(tx, held.claim)
    text = held.settings.redact(reply.text)
    if run is None:
        claims.log_late(tx, held.claim, text)
        return False
    if story.summarising or (reply.stop is Stop.OVERFLOW and story.can_shrink):
        _compact(tx, held, run, clip(text, MAX_SUMMARY) if story.summarising and text.strip() else story.summary)
        return True
    transcript.save(tx, run, replace(reply, text=text))
    if reply.calls and run.holds_task:
        tools = ", ".join(dict.fromkeys(call.name for call in reply.calls))
        tasks.report_activity(tx, run, f"step {story.replies + 1}, {one_line(tools, 60)}")
    if reply.stop is Stop.REFUSED:
        claims.fail(tx, run, f"The model refused. {one_line(text, 500)}".strip())
    elif reply.stop is Stop.OVERFLOW:
        claims.fail(tx, run, "The task and its history do not fit the model, even when shortened.")
    elif reply.stop is Stop.MISWRITTEN:
        reminder = "You wrote a tool call as text, so none of your reply took effect. Make a real call, or answer."
        cure = f"Check that its model and server can call tools (agents.{run.agent}.model)."
        model_replies.remind(tx, run, reminder, f"{run.agent} wrote a tool call as text, even after a reminder. {cure}")
    elif transcript.lacked_room(reply) and not story.has_more_room:
        runs.tell(tx, run, "Your reply hit the length limit, so it was dropped. Send it again: you have more room now.")
    elif transcript.lacked_room(reply):
        cure = f"Lower agents.{run.agent}.effort, or raise its max_tokens."
        claims.fail(tx, run, f"The reply hit the length limit before its answer, even with more room. {cure}")
    elif reply.stop is Stop.TRUNCATED:  # its tags do not act, since a result may be cut short
        reminder = "Your reply hit the length limit, so it was dropped. Send it again, shorter."
        model_replies.remind(tx, run, reminder, f"The reply hit the length limit (agents.{run.agent}.max_tokens).")
    else:
        waits = reply.calls or (held.settings.config.agents[run.agent].command and story.caught_up(tx, run).pending)
        model_replies.hear(tx, held.claim, text, final=not waits and reply.stop is Stop.FINISHED)
    return runs.holding(tx, held.claim) is not None


def _compact(tx: Tx, held: HeldRun, run: Run, summary: str) -> None:
    """Shorten the history. The goal and open commitments come from the ledger, so no summary can lose them."""
    opening = held.settings.redact(prompts.opening(tx, run, summary))
    runs.save_step(tx, run, Kind.COMPACTED, {"text": opening, "summary": summary})
    runs.sign_of_life(tx, run)
    events.record(tx, run, EventKind.COMPACTED, f"{run.agent}'s history is compacted")
