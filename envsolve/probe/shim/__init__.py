"""The one program that stands between every build and the planned compilers.

`compiler` is started for each compile, and `shell` for each recipe of a Makefile.
"""
