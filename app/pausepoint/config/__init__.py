"""Agents from a TOML file. docs/toml.md describes the format."""

from pausepoint.config.building import load

__all__ = ["load"]
