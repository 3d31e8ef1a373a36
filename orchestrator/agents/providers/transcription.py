"""Speech to text, at any server that has OpenAI's transcription route."""

import asyncio
import importlib

from orchestrator.agents.providers import failures
from orchestrator.agents.providers.endpoint import Endpoint, find_endpoint
from orchestrator.agents.providers.hosted import new_client
from orchestrator.protocol.errors import CrewlineError
from orchestrator.protocol.text import one_line
from orchestrator.settings.agents import AgentConfig
from orchestrator.settings.load import Settings

MAX_SECONDS = 300
MAX_BYTES = 5_000_000  # the length is only what the sender's app says, so the size is limited too
MAX_TEXT = 10_000
CALL_SECONDS = 120
ENDINGS = {"audio/mpeg": "mp3", "audio/mp4": "m4a", "audio/x-m4a": "m4a"}  # servers tell the format by the name
OFF = (
    "Voice notes are off, so that one did nothing. Type it instead, or add [transcription] with "
    'model = "gpt-transcribe" to crewline.toml and restart.'
)


def endpoint(settings: Settings) -> Endpoint:
    """Where voice notes go. As for an agent, OPENAI_API_KEY is sent to no other remote server unless it is named."""
    config = settings.config.transcription
    if config.model is None:
        raise CrewlineError(OFF)
    like_an_agent = AgentConfig.model_construct(
        model=f"openai-chat:{config.model}", base_url=config.base_url, api_key_env=config.api_key_env
    )
    return find_endpoint("transcription", like_an_agent, settings, who="Transcription")


def check_length(seconds: float, size: int) -> None:
    if seconds > MAX_SECONDS or size > MAX_BYTES:
        limit = f"{MAX_SECONDS // 60} minutes and {MAX_BYTES // 1_000_000} MB"
        raise CrewlineError(f"A voice note can have up to {limit}, so that one did nothing. Send it in parts.")


async def transcribe(server: Endpoint, audio: bytes, media_type: str | None) -> str:
    """Turn speech into text. There is no retry, since each call may be billed and the speaker can try again."""
    check_length(0, len(audio))
    openai = await asyncio.to_thread(importlib.import_module, "openai")
    client = await asyncio.to_thread(new_client, server, openai, openai.AsyncOpenAI)
    cure = "Check model and base_url under [transcription]"
    try:
        async with client, asyncio.timeout(CALL_SECONDS):
            file = (f"voice.{ENDINGS.get(media_type or '', 'ogg')}", audio)
            answer = await client.audio.transcriptions.create(model=server.model, file=file)
    except openai.APIStatusError as error:
        cause = f"HTTP {error.status_code}"
        if error.status_code == 401:  # servers quote a part of the key here, which redaction would miss
            variable = server.key_variable or "transcription.api_key_env to name a variable, and that"
            cure = f"Set {variable} to a valid key"
        else:
            cause += f": {failures.explanation(error.response.text)}"
        if error.status_code == 429 or error.status_code >= 500:
            cure = "Try again later"
    except (openai.APIConnectionError, TimeoutError):
        cause = f"no answer from {server.host}"
    except ValueError:
        cause = "the answer was unreadable"
    else:
        if isinstance(text := getattr(answer, "text", None), str):
            if heard := one_line(server.redact(text), MAX_TEXT):
                return heard
            raise CrewlineError("No words could be heard in that voice note. Record it again, or type it.")
        cause = "the answer was unreadable"
    raise CrewlineError(
        f"The voice note could not be transcribed ({failures.sayable(server, cause)}). {cure}, or type it instead."
    )
