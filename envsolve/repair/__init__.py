"""From a failure to a change: the loop of `install`, `diagnose` and `doctor`."""
