"""The table of instructions: one TOML file for each family, and their reader."""
