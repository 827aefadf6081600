"""Hand the metadata in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import setup

# No default section, so that the extras do not inherit the keys of [DEFAULT].
parser = ConfigParser(default_section="")
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    author=settings["author"],
    keywords=settings["keywords"].split(),
    install_requires=settings["requirements"].split(),
    extras_require={name: packages.split() for name, packages in parser["extras"].items()},
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["covshift_nb=covshift_nb._modidx:d"],
    },
)
