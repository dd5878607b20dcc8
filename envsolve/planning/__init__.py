"""Joining the stages that make a plan, anew or beside a stored one."""
