"""Who is asking, and what that allows."""

OWNER = "owner"
MEMBER = "member"
CREWLINE = "crewline"
SCHEDULE = "schedule"
