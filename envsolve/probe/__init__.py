"""The code that runs inside an environment. Setup copies it there.

It keeps to Python 3.6 and the standard library, and imports nothing else of envsolve.
"""
