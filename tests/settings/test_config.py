import tomllib
from datetime import timedelta

import pytest

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.config import Config


def read(text):
    return Config.model_validate(tomllib.loads(text))


def test_money_is_written_in_dollars_and_survives_a_dump():
    config = read('money = {peer_from = 19.99, owner_above = "$1,000", daily_unattended = 0}\nbudget.task = 0.005')
    assert (config.money.peer_from, config.money.owner_above, config.money.daily_unattended) == (19_99, 1000_00, 0)
    assert (config.budget.task, config.budget.daily) == (5000, 10_000_000)
    assert Config.model_validate(config.model_dump()) == config


def test_durations_are_text_or_seconds():
    tasks = read('tasks = {retry_delay = 0, timeout = "1h30m", lease = 0.5}').tasks
    assert (tasks.retry_delay, tasks.timeout, tasks.lease) == (
        timedelta(0),
        timedelta(hours=1.5),
        timedelta(seconds=0.5),
    )


@pytest.mark.parametrize(
    ("model", "prefix"),
    [
        ("claude-opus-5-5", "anthropic:"),
        ("gpt-6-sol", "openai:"),
        ("o3", "openai:"),
        ("llama3:8b", "openai-chat:"),
        ("gpt-oss:20b", "openai-chat:"),
        ("openai-chat:gpt-6-sol", ""),
    ],
)
def test_a_model_gains_its_provider(model, prefix):
    assert (
        read(f'agents.a = {{model = "{model}", base_url = "http://localhost:1"}}').agents["a"].model == prefix + model
    )


def test_a_fallback_inherits_a_key_only_with_its_address():
    agent = read(
        '[agents.a]\nmodel = "m"\nbase_url = "http://a"\napi_key_env = "KEY"\nprice = {input = 1, output = 1}\n'
        'fallback = ["n", "claude-x", {model = "o", base_url = "http://b"}]'
    ).agents["a"]
    assert [(one.model, one.base_url, one.api_key_env, one.price) for one in agent.fallbacks()] == [
        ("openai-chat:n", "http://a", "KEY", None),
        ("anthropic:claude-x", None, None, None),
        ("openai-chat:o", "http://b", None, None),
    ]


def test_names_are_lower_case_and_keep_their_order():
    agents = read('agents.Zed = {external = true, backup = "ANN"}\nagents.Ann.command = "claude -p"').agents
    assert (list(agents), agents["zed"].backup, agents["ann"].command) == (["zed", "ann"], "ann", ("claude", "-p"))


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("[task]", "task is not a setting: did you mean tasks?"),
        ("tasks.timout = 1", "tasks.timout is not a setting: did you mean timeout?"),
        ("tasks.zzz = 1", "tasks.zzz is not a setting: the settings here are retry_delay, "),
        ("tasks = 1", "tasks must be a table"),
        ("tasks.timeout = 0", 'tasks.timeout is "0", but it must be longer than zero.'),
        *[(f"tasks.retry_delay = {value}", "tasks.retry_delay is ") for value in ("-1", "nan", "true", '"5"', "1e99")],
        ("tasks.max_steps = 0", "tasks.max_steps must be greater than 0."),
        *[(f"money.peer_from = {value}", 'money.peer_from is "') for value in ("-1", "nan", "inf", "true", "0.001")],
        ('money.owner_above = "1.000"', 'money.owner_above is "1.000"'),
        ("money.peer_from = 60", "money.peer_from is $60.00, but it must not be more than owner_above"),
        ("money.command = []", "money.command names no program"),
        (
            'timezone = "europe/berln"',
            'timezone is "europe/berln", but there is no such time zone: write one such as "Eur',
        ),
        ('timezone = "../x"', "timezone is "),
        ("[agents.a]", "agents.a needs exactly one of"),
        ('agents.a = {model = "o3", external = true}', "agents.a has model and external, but needs exactly one"),
        ('agents.a.model = "llama3"', 'agents.a.model is "llama3", but'),
        ('agents.a.model = "openai:"', 'agents.a.model is "openai:", but'),
        ('agents.a = {model = "llama3", baseurl = "x"}', "agents.a.baseurl is not a setting: did you mean base_url?"),
        ('agents.a = {model = "o3", base_url = "localhost:1"}', "agents.a.base_url must be an http"),
        ('agents.a = {model = "o3", api_key_env = "sk-1"}', "agents.a.api_key_env must be a variable's name"),
        ('agents.a = {model = "o3", price = {input = 1}}', "agents.a.price.output is missing"),
        ('agents.a = {model = "o3", backup = "A"}', "agents.a.backup is the agent itself"),
        ('agents.a = {model = "o3", fallback = ["llama3"]}', 'agents.a.fallback is "llama3", but'),
        ('agents.a = {model = "o3", fallback = "gpt-5"}', "agents.a.fallback must be a list"),
        ('agents.a = {model = "o3", fallback = [{modle = "o4"}]}', "agents.a.fallback.0.modle is not a setting"),
        ('agents.a = {command = "x", fallback = [{model = "o3"}]}', "agents.a.fallback is for an agent with a model"),
        ("agents.Owner.external = true", "agents.Owner is a reserved name"),
        ('agents."2\\nb".external = true', "agents.2 b is not a usable name"),
        ("agents.a.external = true\nagents.A.external = true", "agents.A is there twice"),
    ],
)
def test_a_fault_is_one_line_that_names_the_setting(text, start):
    with pytest.raises(CrewlineError) as raised:
        read(text)
    assert str(raised.value).startswith(start)
    assert "\n" not in str(raised.value)
