"""The pages that sign in and out. They are all that is shown without a session."""

import asyncio
from datetime import timedelta
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader
from starlette.types import ASGIApp

from orchestrator.board.access import mini_app
from orchestrator.board.access.shield import Shield
from orchestrator.board.access.visitors import Gate, SignedIn, SignedOut, gate, visitor_of
from orchestrator.gateways.http.guard import STRANGERS
from orchestrator.ledger.owner.credentials.sign_in import end_board_sessions
from orchestrator.ledger.owner.table import Asker
from orchestrator.ledger.team.authority import Forbidden
from orchestrator.ledger.upkeep import sessions
from orchestrator.protocol.names import DEFAULT_PROJECT
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store

HOME = "/board/"
PLAIN = "Path=/board; HttpOnly; SameSite=Lax"
FRAMED = "Path=/board; HttpOnly; SameSite=None; Partitioned"
SPENT = "That link has been used, or is too old."
NO_COOKIE = "This browser did not keep the session. Allow cookies here, or use the link that the bot sends."

router = APIRouter(prefix="/board")
_pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True)


def guarded(app: FastAPI, settings: Settings, store: Store, closing: asyncio.Event) -> ASGIApp:
    """Give the board's app its ways in, and put it behind the shield."""
    app.state.gate = Gate(settings, store, closing)
    app.include_router(router)
    app.add_exception_handler(SignedOut, lambda _request, _error: _page(401))
    return Shield(app, settings.config.http)


@router.get("")
async def add_slash() -> Response:
    """The framework's own redirect would name http://, also behind a proxy with HTTPS."""
    return RedirectResponse(HOME, 303)


@router.head("/sign-in")
@router.get("/sign-in")
async def show_form(request: Request, code: str = "") -> Response:
    """Whatever fetches a link for a preview only gets this far."""
    if await gate(request).read(lambda tx: sessions.invited(tx, code)):
        return _page(200, code=code)
    return RedirectResponse(HOME, 303) if await visitor_of(request) else _page(401, fault=SPENT if code else "")


@router.post("/sign-in")
async def sign_in(request: Request, code: Annotated[str, Form()] = "") -> Response:
    code = code or request.query_params.get("code", "")
    is_good = await gate(request).read(lambda tx: sessions.invited(tx, code))  # so that a guess costs no write
    if is_good and (secret := await gate(request).store.write(sessions.redeem, code)):
        return _admit(request, RedirectResponse(HOME, 303), secret, sessions.LIFETIME)
    gate(request).count(STRANGERS)
    return _page(401, fault=SPENT)


@router.get("/telegram")
async def open_in_telegram() -> Response:
    """Telegram says who opened it in the address's fragment, which only a script can read."""
    return _page(200, in_telegram=True)


@router.post("/telegram")
async def sign_in_from_telegram(request: Request, init_data: Annotated[str, Form()] = "") -> Response:
    ours, visitor = gate(request), await visitor_of(request)
    try:
        if not (ours.settings.telegram and ours.is_secure(request)):
            raise Forbidden("The board opens inside Telegram only at an HTTPS address that is set as http.url.")
        launch = mini_app.verified(init_data, ours.settings.telegram.token)
        if visitor and visitor.sender.person == launch.person:  # a reload brings the same data again
            return RedirectResponse(HOME, 303)
        secret = await ours.store.write(sessions.launch, launch.person, launch.name, launch.at, launch.proof)
    except Forbidden as refusal:
        ours.count(STRANGERS)
        return _page(403, fault=str(refusal))
    response = RedirectResponse("/board/telegram/entered", 303)
    return _admit(request, response, secret, sessions.LAUNCH_LIFETIME, framed=True)


@router.get("/telegram/entered")
async def check_cookie(request: Request) -> Response:
    return RedirectResponse(HOME, 303) if await visitor_of(request) else _page(401, fault=NO_COOKIE)


@router.get("/door.js")
def send_script() -> Response:
    return Response(files(__package__).joinpath("door.js").read_bytes(), media_type="text/javascript")


@router.post("/sign-out")
async def sign_out(visitor: SignedIn) -> Response:
    await visitor.gate.store.write(sessions.end, visitor.secret)
    return _page(200, news="You are signed out.")


@router.post("/sign-out-everywhere")
async def sign_out_everywhere(visitor: SignedIn) -> Response:
    try:
        news = await visitor.gate.store.write(end_board_sessions, Asker(visitor.sender, DEFAULT_PROJECT))
    except Forbidden as refusal:
        return _page(403, fault=str(refusal))
    return _page(200, news=news)


def _admit(request: Request, response: Response, secret: str, lasts: timedelta, *, framed: bool = False) -> Response:
    """Set the cookie. In a frame it is kept only if partitioned, and then no other site's frame gets it."""
    name, is_secure = gate(request).cookie(request), gate(request).is_secure(request)
    ours, other = (FRAMED, PLAIN) if framed else (PLAIN, FRAMED)
    if is_secure:  # a browser keeps both kinds, and an old one would hide the new
        response.headers.append("Set-Cookie", f"{name}=; {other}; Max-Age=0; Secure")
    cookie = f"{name}={secret}; {ours}; Max-Age={lasts.total_seconds():.0f}"
    response.headers.append("Set-Cookie", f"{cookie}; Secure" if is_secure else cookie)
    return response


def _page(status: int, **shown: object) -> Response:
    return HTMLResponse(_pages.get_template("door.html").render(shown), status)
