"""The run loop: one step at a time, each saved before the next begins."""

from orchestrator.agents import calling, prompts, transcript
from orchestrator.agents.calling import Answer, Model
from orchestrator.agents.providers.base import Reply, Said, Stop
from orchestrator.agents.tools import dispatch
from orchestrator.agents.tools.base import Job
from orchestrator.agents.transcript import Transcript
from orchestrator.ledger import leases, replies, runs
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.store.tx import Tx


async def work(job: Job, model: Model) -> None:
    """Go on until the ledger says that the claim is over, or the worker stops."""
    limits, story = job.settings.config.tasks, Transcript()
    while not job.stopping:
        story = await job.store.write(_catch_up, job, story)
        if story.pending:
            if (repeats := story.repeats()) >= limits.max_repeats:
                name = one_line(story.pending[0].call.name, 64)
                raise CrewlineError(f"{job.run.agent} made the same {name} call {repeats} times in a row.")
            await dispatch.perform(job, story.pending[0])
        elif story.replies >= limits.max_steps:
            raise CrewlineError(
                f"{job.run.agent} used all {limits.max_steps} steps (tasks.max_steps) without finishing."
            )
        else:
            answer = await calling.call(job.store, job.claim, model, story.request)
            if not await job.store.write(_take_answer, job, answer):
                return


def _catch_up(tx: Tx, job: Job, story: Transcript) -> Transcript:
    """Read what is saved. Before a model call, add the opening or whatever has been said to the agent since."""
    run, redact = runs.proceed(tx, job.claim), job.settings.redact
    story = story.caught_up(tx, run)
    if story.pending:
        return story
    said = []
    if not story.turns:
        system = prompts.system(tx, run, has_tools=job.settings.config.agents[run.agent].model is not None)
        transcript.save_opening(tx, run, redact(system), (tool.spec for tool in job.tools.values()))
        said.append(prompts.opening(tx, run))
    if unread := runs.take_unread(tx, run):
        said.append(prompts.news(unread))
    elif story.turns and isinstance(last := story.turns[-1], Reply) and last.stop is not Stop.PAUSED:
        said.append("Go on.")
    if not said:
        return story
    transcript.save(tx, run, Said(redact("\n\n".join(said))))
    return story.caught_up(tx, run)


def _take_answer(tx: Tx, job: Job, answer: Answer) -> bool:
    """Save a reply and act on it in one transaction. False once the claim is over."""
    answer.settle(tx, job.claim)
    reply, run = answer.reply, runs.holding(tx, job.claim)
    text = job.settings.redact(reply.text)
    if run is None:
        leases.log_late(tx, job.claim, text)
        return False
    transcript.save(tx, run, reply)
    if reply.stop is Stop.REFUSED:
        leases.fail(tx, run, f"The model refused. {one_line(text, 500)}".strip())
    elif reply.stop is Stop.OVERFLOW:
        leases.fail(tx, run, "The history no longer fits the model.")
    elif reply.stop is Stop.TRUNCATED:  # its tags do not act, since a result may be cut short
        reminder = "Your reply hit the length limit, so it was dropped. Send it again, shorter."
        replies.remind(tx, run, reminder, f"The reply hit the length limit (agents.{run.agent}.max_tokens).")
    else:
        replies.hear(tx, job.claim, text, final=not reply.calls and reply.stop is Stop.FINISHED)
    return runs.holding(tx, job.claim) is not None
