"""The `preshape` command."""
