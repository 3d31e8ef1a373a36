"""The model services that Crewline knows by name: their addresses, and the variables that hold their keys."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.fields import http_url


@dataclass(frozen=True)
class Service:
    name: str
    url: str
    dialect: str = "openai-chat"
    model: str = ""  # the one that set-up suggests
    key_starts: str = ""  # how its keys begin, where no other service's do
    key_page: str = ""  # where a key is made; none if it needs no key

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    def address(self, env: Mapping[str, str]) -> str:
        """Its usual address, unless its variable gives another."""
        try:
            return http_url(env.get(self.url_variable, "").strip() or self.url)
        except ValueError as error:
            raise CrewlineError(f"{self.url_variable} {error}.") from None


SERVICES = {
    service.name.lower(): service
    for service in (
        Service(
            "Anthropic",
            "https://api.anthropic.com",
            dialect="anthropic",
            model="claude-sonnet-5-5",
            key_starts="sk-ant-",
            key_page="https://platform.claude.com/settings/keys",
        ),
        Service(
            "OpenAI",
            "https://api.openai.com/v1",
            dialect="openai",
            model="gpt-6.1-terra",
            key_page="https://platform.openai.com/api-keys",
        ),
        Service(
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            model="anthropic/claude-sonnet-5.5",
            key_starts="sk-or-",
            key_page="https://openrouter.ai/keys",
        ),
        Service(
            "Gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            model="gemini-3.8-flash",
            key_page="https://aistudio.google.com/apikey",
        ),
        Service(
            "DeepSeek",
            "https://api.deepseek.com/v1",
            model="deepseek-flash",
            key_page="https://platform.deepseek.com/api_keys",
        ),
        Service(
            "Groq",
            "https://api.groq.com/openai/v1",
            model="openai/gpt-oss-120b",
            key_starts="gsk_",
            key_page="https://console.groq.com/keys",
        ),
        Service(
            "Mistral",
            "https://api.mistral.ai/v1",
            model="mistral-medium-latest",
            key_page="https://console.mistral.ai/api-keys",
        ),
        Service("Ollama", "http://localhost:11434/v1"),
    )
}
MAKERS = {name: service for name, service in SERVICES.items() if service.dialect == name}  # each has its own prefix
