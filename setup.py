"""Hands setuptools the fields that settings.ini holds, and the README as the description."""

import re
from configparser import ConfigParser
from pathlib import Path

from setuptools import setup


def read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


settings = ConfigParser()
settings.read_string(read("settings.ini"))


def lines(text: str) -> list[str]:
    return text.strip().splitlines()


def description(readme: str, repository: str) -> str:
    """The README away from the repository's files: its links point there, or else are taken out."""

    def away(link: re.Match[str]) -> str:
        image, text, path = link.groups()
        if repository:
            return f"{image}[{text}]({repository.rstrip('/')}/{'raw' if image else 'blob'}/main/{path})"
        return "" if image else text

    return re.sub(r"(!?)\[([^][]*)\]\((?!\w+:)([^)]*)\)", away, readme)


setup(
    long_description=description(read("README.md"), settings["site"]["repository"]),
    long_description_content_type="text/markdown",
    install_requires=lines(settings["package"]["requirements"]),
    extras_require={name: lines(text) for name, text in settings["extras"].items()},
    entry_points={"console_scripts": lines(settings["package"]["console_scripts"])},
)
