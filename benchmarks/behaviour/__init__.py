"""What releases of torch and the scientific stack changed, found by running them.

cases/PACKAGE/*.txt hold the calls. A file starts with code that all its cases share, up to a line
of `---`. Each further line is a case, with the indented lines below it: statements, the last of
which is an expression. `<<a|b>>` stands for one case with each of its parts.

    python -m benchmarks.behaviour record STACKS torch/operators     # run it on every release
    python -m benchmarks.behaviour changes torch/operators           # what each release changed
    python -m benchmarks.behaviour check PYTHON torch/operators 1.4  # what is not restored
    python -m benchmarks.behaviour examples OLD_PYTHON PYTHON        # the same, for its own tests
    python -m benchmarks.behaviour signatures STACKS torch           # changed defaults
    python -m benchmarks.behaviour cost PYTHON cuda                  # what it adds to a step
"""
