"""Installs the packages that servers' commands download with npx, uvx and similar runners."""
