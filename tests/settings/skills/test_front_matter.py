"""A SKILL.md is read as people and other products really write it."""

import pytest

from orchestrator.protocol.errors import CrewlineError
from orchestrator.settings.skills import packages
from orchestrator.settings.skills.front_matter import Needs, compose, parse, usable_name

CLEAN = "---\nname: sums\ndescription: Adds up. Use when asked für totals\n---\n\nAdd.\n\n---\n\nThen check.\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"\n\n{CLEAN}".replace("---\n", "--- \n", 2).encode(),
        CLEAN.replace("---", "—-", 2).encode(),
        CLEAN.replace("name: sums", "Name:\tSums").encode(),
        CLEAN.replace("Adds up. ", ">\n  Adds up.\n  ").encode(),
        CLEAN.replace("name: sums", "name: sums\nversion: 1.0\nhint: [a] [b]\ncreated: 2026-13-45").encode(),
    ],
)
def test_every_way_of_saving_it_reads_alike(saved):
    assert packages.parsed(saved) == parse(CLEAN)
    assert (parse(CLEAN).name, parse(CLEAN).body) == ("sums", "Add.\n\n---\n\nThen check.")


def test_a_colon_without_quotes_costs_no_other_field():
    found = parse(
        "---\nname: 404\ndescription: Use when: a page\n  is gone\n"
        'metadata:\n  {"x": {"requires": {"bins": ["gh"],},},}\n---'
    )
    assert (found.name, found.description, found.needs.programs) == ("404", "Use when: a page is gone", ("gh",))


@pytest.mark.parametrize(
    "head", ["  name: a\n  description: Use when: bills come", "name: a\ndescription:\n  Use when: bills come"]
)
def test_indentation_loses_no_description(head):
    found = parse(f"---\n{head}\n---\nBody")
    assert (found.name, found.description) == ("a", "Use when: bills come")


@pytest.mark.parametrize(
    "head",
    [
        "metadata: {openclaw: {os: [linux], requires: {bins: [jq], env: [KEY]}, install: [{bins: [brew]}]}}",
        """metadata: '{"nanobot": {"os": "Linux", "requires": {"bins": ["jq"], "env": ["KEY"]}}}'""",
        "platforms: [linux]\nprerequisites: {commands: [jq]}\n"
        "required_environment_variables:\n- {name: KEY, prompt: Key}\n- {name: OTHER, optional: true}",
    ],
)
def test_each_products_way_of_naming_needs(head):
    assert parse(f"---\ndescription: x\n{head}\n---\n").needs == Needs(("jq",), (), ("KEY",), ("linux",))


def test_without_a_description_the_first_line_serves():
    found = parse("# Weekly report\nDo it.")
    assert (found.name, found.description, len(found.warnings)) == ("", "Weekly report", 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "It is empty"), ("---\nname: a\nDo it.", "does not end"), (f"---\na: {'x' * 40_000}\n---\n", "the limit is")],
    ids=["empty", "open", "long"],
)
def test_what_cannot_be_read_says_why(text, said):
    with pytest.raises(CrewlineError, match=said):
        parse(text)


def test_tags_deep_nesting_and_repeated_anchors_do_nothing(tmp_path):
    anchors = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    tag = f"name: !!python/object/apply:os.mkdir [{tmp_path}/made]\n"
    assert parse(f"---\n{tag}{anchors}description: *a60\nbins: *a60\n---\nBody").description == "Body"
    assert parse(f"---\ndescription: Fine\nmetadata: {'[' * 600}\n---\n").description == "Fine"
    assert not (tmp_path / "made").exists()


def test_a_composed_skill_reads_back():
    description = 'Use: for "odd" #words, ünd \\ more'
    assert parse(compose("odd", description, "Steps.")).description == description


@pytest.mark.parametrize(
    ("given", "name"), [("PDF Tools", "pdf-tools"), ("../../.env", "env"), ("किराया", "किराया"), ("…", "")]
)
def test_a_name_is_safe_as_a_folder(given, name):
    assert usable_name(given) == name
