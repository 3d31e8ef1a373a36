"""Puts the board's routes together. Each has its whole path, from /board on."""

import asyncio

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp

from orchestrator.board import access
from orchestrator.settings.load import Settings
from orchestrator.store.writer import Store


def build(settings: Settings, store: Store, closing: asyncio.Event) -> ASGIApp:
    app = FastAPI(openapi_url=None)

    @app.get("/board/")
    async def home(visitor: access.SignedIn) -> PlainTextResponse:
        return PlainTextResponse(f"Signed in as {visitor.sender.name}.")

    return access.guarded(app, settings, store, closing)
