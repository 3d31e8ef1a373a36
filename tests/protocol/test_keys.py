import pytest

from orchestrator.protocol import keys
from orchestrator.protocol.text import Redactor

KNOWN = Redactor(["plum-orchard-7", "europe"])
TAIL = "a1B2c3D4" * 5


@pytest.mark.parametrize(
    "start",
    [
        "sk-ant-api03-",
        "sk-proj-",
        "sk-or-v1-",
        "sk-",
        "gsk_",
        "xai-",
        "123456789:AA",
        "ghp_",
        "github_pat_",
        "glpat-",
        "sk_live_",
        "rk_test_",
        "whsec_",
        "xoxb-1",
    ],
)
def test_a_key_is_known_by_its_start(start):
    assert keys.hide(f"use “{start}{TAIL}”, thanks", KNOWN) == "use “[secret]”, thanks"


@pytest.mark.parametrize(
    ("typed", "hidden"),
    [
        (f"MISTRAL_API_KEY={TAIL}", "MISTRAL_API_KEY=[secret]"),
        (f"export SHOP_TOKEN = '{TAIL}'", "export SHOP_TOKEN = '[secret]'"),
        (f"/agent add w api_key={TAIL} role=x", "/agent add w api_key=[secret] role=x"),
        (f"OPENAI_API_KEY=sk-proj-{TAIL}", "OPENAI_API_KEY=[secret]"),
        (f"https://x.test/bot123456789:AA{TAIL}/getMe", "https://x.test/[secret]/getMe"),
        ("postgres://me:p@ss-w0rd@db.test/shop", "postgres://me:[secret]@db.test/shop"),
        (f'{{"api_key": "{TAIL}"}}', '{"api_key": "[secret]"}'),
        (f"SHOP_TOKEN: {TAIL}", "SHOP_TOKEN: [secret]"),
        (f"-H 'Authorization: Bearer {TAIL}'", "-H 'Authorization: Bearer [secret]'"),
        ("DB_PASSWORD=correcthorse", "DB_PASSWORD=[secret]"),
        ("DB_PASSWORD=John.Smith DB_PASSWORD=summer(2024)", "DB_PASSWORD=[secret] DB_PASSWORD=[secret]"),
        ("DB_PASSWORD=Winter.monkey7 DB_PASSWORD=Summer(Rain)", "DB_PASSWORD=[secret] DB_PASSWORD=[secret]"),
        ("postgres://me:12;Xk9fooBar@db.test", "postgres://me:[secret]@db.test"),
        ("postgres://me:john.smith@db.test", "postgres://me:[secret]@db.test"),
        ('["redis://:1234@db.test","bob@a.test"]', '["redis://:[secret]@db.test","bob@a.test"]'),
        (f"x-api-key: {TAIL}\nauthorization: bearer {TAIL}", "x-api-key: [secret]\nauthorization: bearer [secret]"),
        ("it is plum-orchard-7.", "it is [secret]."),
        (f"a\n-----BEGIN EC PRIVATE KEY-----\n{TAIL}\n-----END EC PRIVATE KEY-----\nb", "a\n[secret]\nb"),
    ],
)
def test_or_by_its_name_or_from_the_settings(typed, hidden):
    assert keys.hide(typed, KNOWN) == hidden == keys.hide(hidden, KNOWN)


@pytest.mark.parametrize(
    "text",
    [
        "revert d64629b1c0ffee00d64629b1c0ffee00d64629b1 and sha256:" + "9f" * 32,
        "order 123e4567-e89b-12d3-a456-426614174000, pi_3MtwBwLkdIwHu7ix28a3tqPa, pk_live_" + TAIL,
        "the task-management-and-risk-assessment-overview-2026 on sk-learn-pipeline-for-the-sales-forecast",
        "api_key_env=MISTRAL_API_KEY, SHOP_TOKEN=${SHOP_TOKEN}, API_KEY=<your key here>, PRIMARY_KEY=customer_id",
        'OpenAI(api_key=os.getenv("OPENAI_API_KEY")); SECRET_KEY = os.environ["X"]; Shop(api_key=settings.SHOP_KEY)',
        "API_KEY=your-key-here, api_key=openai_api_key, apiKey = process.env.KEY; api_key=load_key(path)",
        "SHOP_TOKEN: something is wrong with it since 9, see postgres://user:password@host or http://a.test:80/@me",
        '{"url":"http://localhost:8080","email":"bob@a.test"} http://a.test:80?to=bob@a.test http://[::1]:80?u=a@b',
        "docker://alpine:3.19@sha256:9f9f, postgres://%s:%s@db",
        "if api_key==expected_value: api_key = getKey() or api_key=config.s3.key or api_key=os.getenv(name,other)",
        "[AUTHORIZED:financial:$100:2026-12-01:me] ship to europe, IBAN DE89370400440532013000",
    ],
)
def test_ordinary_texts_pass(text):
    assert keys.find(text, KNOWN) == []


def test_a_key_alone_says_nothing():
    assert keys.is_all("[secret]") and keys.is_all("export A_KEY='[secret]'\nB_KEY=[secret]")
    assert not keys.is_all("use [secret]")
