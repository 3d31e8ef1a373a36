"""Who and where: projects, places, agents, authority and preferences."""
