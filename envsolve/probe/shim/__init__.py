"""The one program that stands between every build and the planned compilers.

`compiler` is started for each compile, `shell` for each recipe of a Makefile, and `lean` for
each run of the preprocessor over torch's headers.
"""
