from datetime import UTC, datetime

import pytest

from orchestrator.gateways.folder import state_files

OURS = state_files.Lease(
    "sum", "jim", "2027-01-05T10:00:00+00:00", "2027-01-05T12:00:00+00:00", "working", state_files.OUR_HOST
)
LAYOUTS = [
    "# LEASES\n\n| 谁 | 干什么 | 开始时间 | 续租时间 | 状态 |\n|---|---|---|---|---|\n| | | | | |\n"
    "| Ann | count | 2027-01-05 09:00 | 2027-01-05 {0}:00 | 进行中 |\n\n- a rule\n",
    "| **Status** | Who | Last renewed | Task |\n|:-|:-|:-|:-|\n| working | `Ann` | 2027-01-05T{0}:00 | count |\n",
    "## 活跃租约\n| a | b | c | d |\n|-|-|-|-|\n| count | Ann | 09:00 | 2027-01-05 {1}:00 | working | desk |\n",
    "## 活跃租约\n| 任务 | 持有者 | 开始 | 到期 | 状态 |\n|-|-|-|-|-|\n| count | Ann | | 2027-01-05 {1}:00 |\n",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_renewal_is_seen_in_any_layout_beside_our_own_rows(layout):
    texts = [state_files.with_leases(layout.format(hour, hour + 2), [OURS]) for hour in (10, 11)]
    (before, ours), (after, _) = map(state_files.read_leases, texts)
    assert (ours, before.holder, before.task) == (OURS, "Ann", "count")
    now = datetime(2027, 1, 5, 12, 30, tzinfo=UTC)
    assert (before.has_expired(now, UTC), after.has_expired(now, UTC)) == (True, False)
