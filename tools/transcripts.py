"""Printed text as HTML in which sentences wrap to the screen, and columns stay aligned."""

import html
import itertools
import re

WIDTH = 100  # at which ppcnb wraps what it prints


def is_tabular(line: str) -> bool:
    """Whether the line is laid out with spaces, or is a row of CSV."""
    return bool(re.search(r"^ |\S  +(\S|$)|^[^ ]*,[^ ,]*,\S|(,\S[^,]*){3}", line))


def unwrapped(lines: list[str]) -> str:
    """The lines, joined where one ended only because the next word did not fit."""
    text = lines[0]
    for above, line in itertools.pairwise(lines):
        was_wrapped = line and len(above) <= WIDTH < len(f"{above} {line.split()[0]}")
        text += (" " if was_wrapped else "\n") + line
    return text


def help_html(text: str) -> str:
    """A command's help, with its options as a list of definitions."""
    parts = []
    for block in html.escape(text, quote=False).split("\n\n"):
        heading, *entries = re.split(r"\n  (?=\S)", block)
        if not (entries and heading.endswith(":")):
            parts.append(f"<p>{' '.join(block.split())}</p>")
            continue
        parts.append(f"<p>{heading}</p><dl>")
        for entry in entries:
            term, *meaning = re.split(r"\s{2,}", entry.strip())
            parts.append(f"<dt>{term}</dt><dd>{' '.join(meaning)}</dd>")
        parts.append("</dl>")
    return f'<div class="help">{"".join(parts)}</div>'


def as_html(text: str) -> str:
    if text.startswith("Usage:"):
        return help_html(text)
    parts = []
    for tabular, run in itertools.groupby(text.rstrip().splitlines(), is_tabular):
        lines = [line.rstrip() for line in run]
        kind, shown = ("columns", "\n".join(lines)) if tabular else ("sentences", unwrapped(lines))
        parts.append(f'<pre class="{kind}">\n{html.escape(shown, quote=False)}\n</pre>')
    return "".join(parts)
