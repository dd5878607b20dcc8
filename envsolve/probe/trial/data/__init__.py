"""Invented data. Whatever the script asks for and is not there is made as its reader wants it.

Nothing is put into the repo: `paths` leads a reader to a scratch file, or the reader's hook returns
a value. What the script's own words do not tell, such as an array's shape, is a guess.
"""
