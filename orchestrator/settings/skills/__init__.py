"""Agent Skills: reading the folder of skills, and changing it."""
