"""The settings and their defaults, and reading them from TOML."""
