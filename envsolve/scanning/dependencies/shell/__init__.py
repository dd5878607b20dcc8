"""Following the authors' shell commands, without running any of them.

`syntax` parses, `interpreter` follows the control flow over a `state.State`, and `programs`
records what each command would install, build or start.
"""
