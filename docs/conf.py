"""Sphinx's settings for the manual, which `make docs` builds.

The source folder is the repository's root, so that the links which work on a code host, such as
those to the README or to an example, work on the site too.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

import veilcap

project, release = "veilcap", veilcap.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "*/README.md", "docs/**.md"]
exclude_patterns = [".*", "build", "runs", "src", "tests"]

myst_heading_anchors = 4
smartquotes = False  # they would turn --flag into a dash
highlight_language = "none"
default_role = "code"  # docstrings mark code with single backticks
autodoc_typehints = "description"
autodoc_class_signature = "separated"  # most constructors are private
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "veilcap"
html_extra_path = ["_root"]
html_copy_source = html_show_copyright = False

_LISTED_PAGE = re.compile(r"^- \[(.+?)\]\((\S+)\.md\)", re.MULTILINE)


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """Make the sidebar from the lists in index.md, which a code host shows as they are.

    Each heading there becomes a section. A page that no list names goes into a last section.
    """
    if name != root_doc:
        return
    sections: dict[str, list[str]] = {}
    unlisted = app.env.found_docs - {root_doc}
    for section in source[0].split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        sections[heading] = []
        for title, page in _LISTED_PAGE.findall(section):
            sections[heading].append(f"{title} <{page}>")
            unlisted.discard(app.env.path2doc(Path(app.confdir, f"{page}.md").resolve()))
    sections["More"] = [f"/{page}" for page in sorted(unlisted)]
    for heading, entries in sections.items():
        lines = ["", "```{toctree}", ":hidden:", f":caption: {heading}", "", *entries, "```", ""]
        source[0] += "\n".join(lines)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
