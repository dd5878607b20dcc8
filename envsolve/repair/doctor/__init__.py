"""What is wrong with the active environment, and the smallest change that repairs it."""

from envsolve.repair.doctor.machine import Machine, read_machine
from envsolve.repair.doctor.verdict import Verdict, judge

__all__ = ["Machine", "Verdict", "judge", "read_machine"]
