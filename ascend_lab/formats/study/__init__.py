"""Studies: a piece of work in one TOML file."""
