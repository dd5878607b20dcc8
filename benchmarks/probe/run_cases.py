"""`python run_cases.py SITE FIRST` runs the cases of ./train.py, on any Python from 3.6."""

import json
import os
import random
import site
import sys

MOST = 40  # of a longer array, only a sample and the sum are kept


def described(value):
    kind = type(value).__module__.partition(".")[0]
    torch = sys.modules.get("torch")
    if torch and torch.is_tensor(value):
        marks = " with grad" if value.requires_grad else ""
        dtype = str(value.dtype).partition(".")[2]
        return array(dtype, value.shape, value.detach().reshape(-1).tolist()) + marks
    if kind == "numpy" and hasattr(value, "ravel") and not isinstance(value, type):
        return array("np." + value.dtype.name, value.shape, value.ravel().tolist())
    if kind == "PIL":
        import numpy

        return value.mode + " " + described(numpy.array(value))
    if isinstance(value, float):
        return repr(float(format(value + 0.0, ".6g")))
    if isinstance(value, complex):
        return described((value.real, value.imag))
    if isinstance(value, dict):
        return described(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(described, value)) + "]"
    return repr(value)


def array(dtype, shape, values):
    if len(values) > MOST:
        values = [*values[:: len(values) // 12], sum(values)]
    return f"{dtype}{list(shape)} {described(values)}"


def main(folder, first):
    if folder:
        site.addsitedir(folder)
    sys.path[0] = os.getcwd()
    import train

    cases = [case for name, case in vars(train).items() if name.startswith("case_")]
    with open("answers", "a") as answers:
        for case in cases[int(first) :]:
            random.seed(0)
            if "numpy" in sys.modules:
                sys.modules["numpy"].random.seed(0)
            if "torch" in sys.modules:
                sys.modules["torch"].default_generator.manual_seed(0)
            try:
                result = described(case())
            except Exception as error:
                result = f"error: {type(error).__name__}: {error}"[:150]
            print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
