"""A MkDocs hook: a line such as `::: dc.nn` stands for each public name of that module.

The names are read from the source, so building the manual imports neither torch nor matplotlib.
"""

import re

_ENTRY = """
::: daskcorr{name}
    options: {{heading: dc{name}, toc_label: dc{name}}}
"""


def on_page_markdown(markdown, config, **_):
    """Give each name an entry of mkdocstrings, headed as a user types it."""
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
        return "".join(_ENTRY.format(name=f"{line[1]}.{n}") for n in sorted(names, key=str.lower))

    return re.sub(r"^::: dc(\S*)$", entries, markdown, flags=re.MULTILINE)
