"""A study's `seeds`: how many, or which."""

import re
from typing import Any

from robustness.errors import InputError
from robustness.study.resolved import MAX_TRIALS
from robustness.study.values import typed


def read_seeds(content: Any) -> list[int] | range:
    if not isinstance(content, list | tuple | range):
        if not re.fullmatch(r"\d+", str(content)) or not 1 <= int(content) <= MAX_TRIALS:
            raise InputError(
                f"seeds: give how many (1 to {MAX_TRIALS:,}) or a list such as [0, 1], "
                f"not {content!r}"
            )
        return range(int(content))
    seeds = [typed(seed, int, "seeds") for seed in content]
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
        raise InputError("seeds: list at least one, each once, from 0 to 4294967295")
    return seeds
