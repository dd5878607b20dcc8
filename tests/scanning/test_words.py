"""The index of words misses no file."""

import random

from envsolve.scanning.words import WordIndex


def test_it_finds_a_word_inside_a_longer_one_and_across_punctuation():
    texts = {"a.py": "x = torch.load(f)", "b.py": "# naïve\nreloaded = 1", "c.py": "y = ~z"}
    index = WordIndex(texts, texts.__getitem__)
    assert index.may_hold(["load"]) == {"a.py", "b.py"}
    assert index.may_hold(["torch.load(", "absent"]) == {"a.py"}
    assert index.may_hold(["naïve"]) == {"b.py"}
    assert index.may_hold(["~"]) == set(texts)


def test_it_names_every_file_that_a_plain_search_finds():
    pick = random.Random(0).choices
    letters = "abc_1 .(\né"
    texts = {str(n): "".join(pick(letters, k=n)) for n in range(60)}
    index = WordIndex(texts, texts.__getitem__)
    for word in ("".join(pick(letters, k=n % 5)) for n in range(500)):
        assert index.may_hold([word]) >= {path for path in texts if word in texts[path]}
