"""Gives the authors' lines, and no others, the behaviour of the releases of their time.

Each line has an *era*: the entries of behaviours.toml that came after it. `lines` finds a line's
era, `loading` has Python compile it as `rewriting` says, and it then calls into `eras`.
"""
