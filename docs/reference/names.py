"""A MkDocs hook: a line such as `::: dc.nn` stands for each public name of that module.

The names are read from the source, so building the manual imports neither torch nor matplotlib.
"""

import re


def on_page_markdown(markdown, config, **_):
    """Give each name an entry of mkdocstrings."""
    handler = config.plugins["mkdocstrings"].get_handler("python")

    def entries(line):
        module = handler.collect(f"daskcorr{line[1]}", handler.get_options({}))
        # The package's stub has no `__all__`. All that it imports from the package is public.
        names = module.exports or [
            name
            for name, member in module.members.items()
            if member.is_alias and member.target_path.startswith("daskcorr.")
            if not member.is_module
        ]
        return "\n\n".join(f"::: {module.path}.{name}" for name in sorted(names, key=str.lower))

    return re.sub(r"^::: dc(\S*)$", entries, markdown, flags=re.MULTILINE)


def on_page_content(html, page, **_):
    """Head each entry as a user types it. This theme ignores the option `heading` for classes."""
    for entry in (entry for title in page.toc for entry in title.children):
        if entry.id.startswith("daskcorr."):
            entry.title = entry.id.replace("daskcorr.", "dc.", 1)
    return html.replace('-name">daskcorr.', '-name">dc.')
