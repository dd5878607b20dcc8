"""The trial: a command is run for two iterations, with stand-ins for what the machine lacks.

`conducting` starts the command inside the confinement, and each Python that it starts calls
`hooks.start`. The hooks write what they see into a `journal`. A stand-in is a *guess* among a few
options: where one stops the script, `searching` picks another and the script is run again.
Where none serves, `leaving` goes on without a statement. `verdicts` says what the runs show.
"""
