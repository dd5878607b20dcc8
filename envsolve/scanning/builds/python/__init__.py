"""Following a build script's syntax tree to learn what it would compile.

None of the repo's code runs. The tree is walked over a model of a machine, on which only
pure operations on small, plain values are carried out; all else is `UNKNOWN`.
"""
