"""One module per command: its flags, and the call of its function in `preshape.files`."""
