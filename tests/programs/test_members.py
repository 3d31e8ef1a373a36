"""The real Claude Code and Codex as full members of the team."""

import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from orchestrator.store import schema as db
from tests.servers.models import call
from tests.servers.program_models import UsageLimit
from tests.support.bench import need_sandbox
from tests.support.crew import eventually
from tests.support.repos import BUGGY, FIXED, git, make_shop

both = pytest.mark.parametrize("kind", ["claude_code", "codex"])
TOKEN = re.compile(r"crew_[\w-]{43}")


def subscribed(crew, real, kind, **options):
    """Each has a made-up login under a name that is not that of a key."""
    if kind == "claude_code":
        crew.env["CLAUDE_CODE_OAUTH_TOKEN"] = crew.models.key
        return real.claude_code(
            "coder", env=["CLAUDE_CODE_OAUTH_TOKEN", *real.claude_env], subscription=True, **options
        )
    crew.env["PLAN_TOKEN"], price = crew.models.key, {"input": 2, "output": 10}
    flags = ("-c", 'model_providers.loopback.env_key="PLAN_TOKEN"')
    return real.codex("coder", *flags, env=["PLAN_TOKEN"], subscription=True, price=price, **options)


@both
def test_its_spending_waits_for_the_owner_across_a_restart_and_is_paid_once(crew, real, kind):
    coder = getattr(real, kind)("coder")
    pay = coder.crewline("spend", amount="100", payee="Acme", purpose="bolts")
    coder.script([pay, "[DONE:buy] Too early.", pay, "[DONE:buy] Bought."])
    crew.serve().owner.say("@coder [TASK:buy] Get bolts.")
    card = crew.tg.wait_for("$100.00", "Acme", button="Approve")
    assert (real.running(kind.split("_")[0] + "\0"), crew.payments) == ([], [])
    crew.stop()
    crew.serve().owner.tap(card, "Approve")
    crew.tg.wait_for("is DONE (coder)", "Bought.")
    assert ([one["amount"] for one in crew.payments], len(crew.read(db.approvals.all))) == (["100.00"], 1)
    assert coder.requests[-1].text.count("Get bolts.") == 1  # the session went on
    assert not any(one.estimated for one in crew.read(db.calls.all))


@both
def test_in_the_sandbox_it_has_the_tools_shows_its_step_hears_a_reply_and_never_sees_the_token(crew, real, kind):
    need_sandbox()
    port = real.models.url.rpartition(":")[2]
    crew.config["fetch"] = {"allow": ["127.0.0.1"]}
    coder = getattr(real, kind)("coder", sandbox=True, hosts=[f"127.0.0.1:{port}"])
    coder.config["command"] += ["--allowedTools=Bash"] * (kind == "claude_code")
    (crew.workspace / "wait.sh").write_text("env; until [ -e go ]; do sleep 0.05; done; echo 12 > list.txt")
    send = coder.crewline("send_file", path="list.txt")
    coder.script([coder.shell("sh wait.sh"), send, "[DONE:count] Twelve.", "[DONE:count] Zwölf."])
    crew.serve().owner.say("@coder [TASK:count] Count the bolts.")
    card = crew.tg.wait_for("Now at:", "sh wait.sh")
    assert not any(TOKEN.search(Path(f"/proc/{pid}/cmdline").read_text()) for pid in real.running("--unshare-all"))
    crew.owner.say("In German, please.", reply_to=card)
    eventually(lambda: any("In German" in one.text for one in crew.read(db.messages.all)))
    (crew.workspace / "go").touch()
    crew.tg.wait_for("is DONE (coder)", "Zwölf.")
    last = coder.requests[-1].text
    assert ("CREWLINE_MCP_URL=" in last, "on its way to the owner" in last, "In German" in last) == (True,) * 3
    assert not TOKEN.search(last)


@both
def test_it_leads(crew, real, kind):
    lead = getattr(real, kind)("lead")
    crew.config["agents"] = {"lead": lead.config, **crew.config["agents"]}
    lead.script([lead.crewline("delegate", agent="jim", text="Price bolts.", name="prices"), "jim is on it."])
    crew.script("jim", ["[DONE:prices] 12 cents."])
    crew.serve().owner.say("What do bolts cost?")
    crew.tg.wait_for("jim is on it.")
    crew.tg.wait_for("prices is DONE (jim)")
    assert "RemoteTrigger" not in lead.requests[0].text  # which would schedule work that Crewline knows nothing of


@both
def test_a_subscription_counts_in_no_budget_and_its_limit_is_waited_out(crew, real, kind):
    coder, until = subscribed(crew, real, kind), int(time.time()) + 3 * 86_400
    crew.config["agents"], crew.config["budget"] = {"coder": coder.config}, {"daily": 0, "task": 0}
    coder.script([coder.shell("echo half of it"), UsageLimit(until=until), "[DONE:fix] Fixed."])
    crew.serve().owner.say("@coder [TASK:fix] Fix it.")
    crew.tg.wait_for("fix", "Waiting on:", "provider")
    (outage,) = crew.read(db.outages.all)
    assert timedelta() <= outage.not_before - datetime.fromtimestamp(until, UTC) < timedelta(minutes=2)
    crew.owner.say("/retry fix")
    crew.tg.wait_for("is DONE (coder)", "Fixed.")
    assert "half of it" in coder.requests[-1].text  # the session went on
    assert (crew.read(db.outages.all), crew.read(db.tasks.all)[0].blocks) == ([], 0)
    crew.owner.say("/spend")
    crew.tg.wait_for("models $0.0000 (apart from about $0.000")


def test_claude_code_fixes_a_bug_codex_reviews_it_and_the_owner_merges_it_by_a_tap(crew, real, tmp_path):
    shop = make_shop(tmp_path / "owner" / "shop")
    coder, critic = real.claude_code("coder"), real.codex("critic")
    crew.config |= {"repos": {"shop": {"path": str(shop)}}, "agents": {"coder": coder.config, "critic": critic.config}}
    edit = call("Edit", file_path="shop.py", old_string="(prices) + 1", new_string="(prices)")
    coder.script([call("Read", file_path="shop.py"), edit, "[DONE:fix] It added a cent."])
    test = critic.shell("python3 -B -c 'import shop; print(\"total\", shop.total([20, 22]))'")
    critic.script(lambda seen: ("APPROVED: 42" if "total 42" in seen.last else "REFUSED: no") if seen.step else test)
    crew.serve().owner.say("@coder [TASK:fix] repo=shop reviewer=critic The total is too high.")
    result = crew.tg.wait_for("fix is DONE (coder, checked by critic)", "1 file changed", button="Merge")
    assert "-    return sum(prices) + 1" in critic.requests[0].text
    assert (shop / "shop.py").read_text() == BUGGY
    crew.owner.tap(result, "Merge")
    crew.tg.wait_for("Merged fix into main")
    assert ((shop / "shop.py").read_text(), git(shop, "status", "--short")) == (FIXED, "")
    assert git(shop, "log", "--format=%s").split("\n") == ["The total is too high.", "Begin"]


def test_codex_has_the_runs_tools_even_if_it_has_also_joined_from_outside(crew, real):
    real.run("codex mcp add crewline --env CREWLINE_TOKEN=none -- false")
    coder = real.codex("coder")
    coder.script([coder.use("mcp__crewline_run__report_status", text="Halfway."), "[DONE:fix] Fixed."])
    crew.serve().owner.say("@coder [TASK:fix] Fix it.")
    crew.tg.wait_for("is DONE (coder)")
    assert "Saved." in coder.requests[-1].text


@pytest.mark.parametrize("folder", ["home", "workspace"])
def test_claude_code_is_stopped_if_it_pays_by_key_where_a_subscription_is_claimed(crew, real, folder):
    (settings := (real.home if folder == "home" else crew.workspace) / ".claude").mkdir()
    (settings / "settings.json").write_text(f'{{"apiKeyHelper": "echo {crew.models.key}"}}')
    coder = real.claude_code("coder", "--setting-sources", "user,project", env=[*real.claude_env], subscription=True)
    coder.script(["[DONE:fix] Fixed."])
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@coder [TASK:fix] Fix it.")
    crew.tg.wait_for("BLOCKED", "was not started" if folder == "home" else "uses a key (apiKeyHelper)")


@both
def test_a_login_that_has_become_one_that_is_billed_by_use_is_not_started(crew, real, kind):
    coder = subscribed(crew, real, kind)
    if kind == "codex":
        real.run("printenv OPENAI_API_KEY | codex login --with-api-key")
    else:
        coder.config["command"] += ["--allowedTools", "Read", "Edit"]
        (real.home / ".claude").mkdir()
        (real.home / ".claude/settings.json").write_text(f'{{"env": {{"ANTHROPIC_AUTH_TOKEN": "{crew.models.key}"}}}}')
    coder.script(["[DONE:fix] Fixed."])
    crew.config["tasks"]["retry_delay"] = "1h"
    crew.serve().owner.say("@coder [TASK:fix] Fix it.")
    crew.tg.wait_for("BLOCKED", "no budget would count", "agents.coder.subscription")
    assert coder.requests == []
