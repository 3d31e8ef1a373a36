"""The text that tells an outside agent's owner how it joins. Each line works as it is printed."""

import shlex

from orchestrator.gateways.operations import PROTOCOL

# With nobody there to answer, each program refuses whatever it has not been allowed beforehand.
CLAUDE_UNATTENDED = "claude --allowedTools mcp__crewline --permission-mode acceptEdits -p"
CODEX_UNATTENDED = (
    "codex exec --skip-git-repo-check --sandbox workspace-write -c mcp_servers.crewline.required=true "
    "-c mcp_servers.crewline.default_tools_approval_mode=approve"
)


def invitation(name: str, token: str, url: str, crewline: str) -> str:
    """`crewline` is the path of this program, which Codex starts to reach the team."""
    prompt = f"Your name is {name}. {PROTOCOL}"
    quoted, where = shlex.quote(" ".join(prompt.split())), shlex.quote(f"CREWLINE_URL={url}")
    endpoint, header = shlex.quote(f"{url}/mcp"), f'"Authorization: Bearer {token}"'
    return f"""\
{name} is on the team. Its token is shown only now:

  export {where} CREWLINE_TOKEN={token}

Claude Code joins with these lines. The last one sets it to work unattended, in the folder that you run it in:

  claude mcp remove crewline >/dev/null 2>&1 || true
  claude mcp add --transport http crewline {endpoint} --header {header} --scope user
  {CLAUDE_UNATTENDED} {quoted}

Codex joins with these, in the same way:

  codex mcp add crewline --env {where} --env CREWLINE_TOKEN={token} -- {shlex.quote(crewline)} mcp
  {CODEX_UNATTENDED} {quoted}

Give any other agent, or a session that you watch, this prompt:

{prompt}"""
