from tests.support.desk import TEAM

IN_SHOP = {**TEAM, "clawdy": {**TEAM["clawdy"], "project": "shop"}}


def test_a_misspelt_project_is_named_with_the_nearest(desk, caplog):
    for _ in range(2):
        desk.configure(agents=IN_SHOP, projects={"shpo": {"daily_unattended": 0}})
    assert len(desk.messages("[projects.shpo]", "Did you mean shop?")) == 1
    assert caplog.text.count("Did you mean shop?") == 2
    assert "Did you mean shop?" in desk.say("/status")
    desk.configure(agents=IN_SHOP, projects={"shop": {"daily_unattended": 0}, "garden": {"topic": 5}})
    assert "[projects." not in desk.say("/status")
