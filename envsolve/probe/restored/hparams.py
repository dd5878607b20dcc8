"""tf.contrib.training.HParams: named values that keep their types."""

import json
import re
from typing import Any, Dict, Mapping

_ASSIGNMENT = re.compile(r"\s*([a-zA-Z][\w.]*)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:$|,\s*)")


class HParams:
    def __init__(self, **values: Any) -> None:
        self._kinds: Dict[str, type] = {}
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        self._kinds[name] = type(value[0] if isinstance(value, (list, tuple)) else value)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        def cast(one: Any) -> Any:
            return float(one) if self._kinds[name] is float and type(one) is int else one

        setattr(self, name, list(map(cast, value)) if isinstance(value, list) else cast(value))

    def del_hparam(self, name: str) -> None:
        if self._kinds.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse(self, values: str) -> "HParams":
        place = 0
        while place < len(values):
            found = _ASSIGNMENT.match(values, place)
            if not found or found[1] not in self._kinds:
                raise ValueError(f"Malformed or unknown hyperparameter: {values[place:]}")
            name, several, one = found.groups()
            if several is None:
                self.set_hparam(name, self._read(name, one))
            else:
                words = filter(None, re.split("[ ,]", several))
                self.set_hparam(name, [self._read(name, word) for word in words])
            place = found.end()
        return self

    def _read(self, name: str, word: str) -> Any:
        if self._kinds[name] is bool:
            return word in ("true", "True") or (word not in ("false", "False") and bool(int(word)))
        return self._kinds[name](word)

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, **options: Any) -> str:
        return json.dumps({n: v for n, v in self.values().items() if not callable(v)}, **options)

    def values(self) -> Dict[str, Any]:
        return {name: getattr(self, name) for name in self._kinds}

    def get(self, key: str, default: Any = None) -> Any:
        return self.values().get(key, default)

    def __contains__(self, key: str) -> bool:
        return key in self._kinds

    def __str__(self) -> str:
        return str(sorted(self.values().items()))
