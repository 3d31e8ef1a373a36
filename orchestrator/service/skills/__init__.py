"""Getting skills from where they are published, and making the changes to them that an owner has approved."""
