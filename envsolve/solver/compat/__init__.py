"""Old Python code on a new stack: what a repo uses that later releases removed."""
