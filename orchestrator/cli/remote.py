"""Calls to a Crewline on another machine."""

import json
import time
import uuid
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from orchestrator.gateways.operations import OPERATIONS
from orchestrator.gateways.operations.base import Operation
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line

PATIENCE_SECONDS = 30  # for an answer, beyond the wait that was asked for
RETRY_SECONDS = (0.2, 1, 3)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """Follow no redirect, since the token would go along."""


class Remote:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise CrewlineError("CREWLINE_URL must be an address such as http://host:18790.")
        if not (token.isascii() and token.isprintable() and token):
            raise CrewlineError("CREWLINE_URL needs CREWLINE_TOKEN. An owner makes one: crewline agent invite NAME")
        self._url, self._token = url.rstrip("/"), token
        direct = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        self._opener = build_opener(_NoRedirects, ProxyHandler({} if direct else None))

    def call(self, name: str, key: str = "", /, **given: Any) -> Any:
        return self.send(OPERATIONS[name], key, given)

    def send(self, operation: Operation, key: str, given: dict[str, Any]) -> Any:
        """Make a call. Every change carries an idempotency key, so one whose answer was lost is made again."""
        headers = {"Authorization": f"Bearer {self._token}"}
        url, body = self._url + operation.path, None
        if operation.method == "GET":
            url += "?" + urlencode(
                {name: value for name, value in given.items() if value is not None}, errors="replace"
            )
        else:
            body, headers["Content-Type"] = json.dumps(given).encode(), "application/json"
            headers |= {} if given.get("peek") else {"Idempotency-Key": key or str(uuid.uuid4())}
        for pause in (*RETRY_SECONDS, 0):
            try:
                with self._opener.open(
                    Request(url, body, headers), timeout=PATIENCE_SECONDS + given.get("wait", 0)
                ) as answer:
                    return json.load(answer)
            except HTTPError as refusal:
                fault = _reason(refusal)
                if refusal.code not in (429, 502, 503, 504):
                    break
            except (OSError, HTTPException, ValueError) as error:
                fault = f"No Crewline answers at CREWLINE_URL ({one_line(str(getattr(error, 'reason', error)))})."
            time.sleep(pause)
        raise CrewlineError(fault)


def _reason(refusal: HTTPError) -> str:
    if refusal.code != 404:  # which no operation answers
        with suppress(OSError, ValueError, LookupError, TypeError):
            return one_line(json.load(refusal)["error"], 1000)
    return f"CREWLINE_URL answers {refusal.code}. Check that it is Crewline's address, with no path."
