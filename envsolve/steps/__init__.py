"""The runner of a recipe. Written by envsolve.

It runs on the environment's own Python, from 3.6 on, with the standard library alone.
"""
