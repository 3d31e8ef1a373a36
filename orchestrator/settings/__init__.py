"""What the owner configured: crewline.toml, .env and the environment."""
