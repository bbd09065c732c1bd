"""Gives the site the pages that are not in docs/: the reference, the README and the scripts.

Links are written for a repository host, and are pointed at those pages here.
"""

import posixpath
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
# From a file's path in the repository to that of its page.
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
LISTINGS = {
    name: f"source/{name}.md"
    for pattern in ("LICENSE", "examples/*.py", "bench/*.py", "scripts/*.py")
    for name in (path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern))
}
CODE_OR_LINK = re.compile(r"^```.*?^```|`[^`]*`|(?<=\]\()(?!\w+:)(?P<path>[^)#\s]+)", re.M | re.S)


class FencedExamples(griffe.Extension):
    """Markdown would read a docstring's `>>>` as nested quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.M)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def summaries():
    """The first paragraph of the docstring of each name in `eligo.__all__`."""
    package = griffe.load("eligo", search_paths=[ROOT / "python"], allow_inspection=False)
    docstrings = {name: package[name].docstring for name in sorted(package.exports, key=str.lower)}
    texts = {name: docstring.value if docstring else "" for name, docstring in docstrings.items()}
    return {name: " ".join(text.split("\n\n")[0].split()) for name, text in texts.items()}


def on_files(files, config):
    names = summaries()
    texts = {page: (ROOT / path).read_text("utf-8") for path, page in PAGES.items()}
    for path, page in LISTINGS.items():
        language = "python" if path.endswith(".py") else "text"
        texts[page] = f"# {path}\n\n````{language}\n{(ROOT / path).read_text('utf-8')}````\n"
    index = ["# Reference", "", "| Name | Summary |", "|---|---|"]
    for name, summary in names.items():
        texts[f"reference/{name}.md"] = f"---\ntitle: {name}\n---\n\n::: eligo.{name}\n"
        index.append(f"| [`{name}`]({name}.md) | {summary.replace('|', '&#124;')} |")
    texts["reference/index.md"] = "\n".join(index)
    config.nav.append({"Reference": [f"reference/{name}.md" for name in ("index", *names)]})
    for page, text in texts.items():
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    here = page.file.src_uri
    origin = next((path for path in PAGES if PAGES[path] == here), f"docs/{here}")

    def pointed(match):
        if not match["path"]:
            return match[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(origin), match["path"]))
        target = (PAGES | LISTINGS).get(path, path.removeprefix("docs/"))
        return posixpath.relpath(target, posixpath.dirname(here) or ".")

    return CODE_OR_LINK.sub(pointed, markdown)
