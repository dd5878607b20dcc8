"""Makes a process see a machine that lacks some ways of confining."""

import errno
import os

from envsolve.probe.confinement import kernel, seccomp

NOBODY = 65534
UNSHARE = {"x86_64": 272, "aarch64": 97}
LANDLOCK_CREATE_RULESET = 444


def as_on(way, user=None):
    """`way` is the best that is left."""
    if user not in (None, os.getuid()):
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    if way != "namespaces":
        rules = seccomp.answering(UNSHARE[os.uname().machine], errno.EPERM)
        if way == "python":
            rules += seccomp.answering(LANDLOCK_CREATE_RULESET, errno.ENOSYS)
        kernel.prctl(38, 1)
        seccomp.install(rules)
