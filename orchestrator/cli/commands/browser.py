"""`crewline browser`."""

from typing import Annotated

import typer

app = typer.Typer(help="A browser for pages that need scripts.", no_args_is_help=True)


@app.command()
def setup(
    agent: Annotated[list[str] | None, typer.Option(help="Who gets it. Default: all that have fetch.")] = None,
    host: Annotated[list[str] | None, typer.Option(help="A host that it may open. Default: any public one.")] = None,
    chromium: Annotated[str, typer.Option(help="The browser's program, if it is not on PATH.")] = "",
) -> None:
    """Install Playwright's MCP server, try it in the sandbox, and give it to the agents. Options can be repeated."""
    from orchestrator.cli.commands.setup import browser

    browser.set_up(agent or [], host or [], chromium)
