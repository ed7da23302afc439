"""Whether a cell's stored outputs are still what it gives."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

Cell = Mapping[str, Any]
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
DURATION = r"\d[\d.]* (?:ms|s|min)\b"
SIGN_OF_ZERO = r"-(?=0\.0+\b)"


def arithmetic() -> str:
    """A digest of what decides the rounding. Where it is the same, so is every digit of a seeded result."""
    libraries = [version(name) for name in ("numpy", "scipy", "torch", "numba", "scikit-learn")]
    described = [get_host_cpu_name(), get_host_cpu_features().flatten(), *libraries]
    return hashlib.sha256(" ".join(described).encode()).hexdigest()[:12]


def _text_of(output: Mapping[str, Any]) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        return "figure"
    return output.get("text") or data.get("text/markdown") or data["text/plain"]


def shown(cell: Cell) -> str:
    """The cell's outputs as text, less what differs from run to run."""
    text = " ".join(_text_of(each) for each in cell.get("outputs", []) if each.get("name") != "stderr")
    if "warned(required=False)" in cell.get("source", ""):  # these come and go with the processor
        text = re.sub(r"Warning: .*\s*", "", text)
    return re.sub(f"{DURATION}|{SIGN_OF_ZERO}", "", text)


def _other_words(new: str, old: str) -> bool:
    ours, theirs = (Counter(re.findall(r"[a-zA-Z_]{2,}", text)) for text in (new, old))
    return (ours & theirs).total() < 0.6 * (ours | theirs).total()


def _other_numbers(new: str, old: str) -> bool:
    ours, theirs = ([float(each) for each in re.findall(NUMBER, text)] for text in (new, old))
    near = [any(math.isclose(a, b, rel_tol=0.5, abs_tol=0.1) for a in ours) for b in theirs]
    return sum(near) < len(near) / 2


def is_stale(fresh: Cell, kept: Cell, exact: bool = False) -> bool:
    """If `exact`, every word and digit counts.

    Otherwise the outputs may come from another processor, whose rounding long training magnifies. Then most
    words must stay, and most numbers must stay within 0.1 or a factor of two.
    """
    new, old = shown(fresh), shown(kept)
    if exact:
        return Counter(re.findall(r"-?[\w.]+", new)) != Counter(re.findall(r"-?[\w.]+", old))
    return bool(new.strip()) != bool(old.strip()) or _other_words(new, old) or _other_numbers(new, old)
