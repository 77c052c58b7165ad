"""A study as Markdown and as LaTeX."""

import re
from itertools import chain, zip_longest

from veilcap.studies.layout import READING_NOTE, Json, describe_run, sheets_of

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "χ": r"$\chi$",
    "²": "$^2$",
    # After a row's closing \\, a bare bracket or star would be read as its argument.
    **{character: "{" + character + "}" for character in "[]*"},
}
_BELONGS_TO_ROW_ABOVE = ("published", "control")


def to_markdown(document: Json) -> str:
    blocks = [f"# {_markdown(document['title'])}", _markdown(describe_run(document)), READING_NOTE]
    for sheet in chain.from_iterable(map(sheets_of, document["tables"])):
        rows = [["Row", *sheet.headings], ["---", *["---:"] * len(sheet.headings)]]
        for label, kind, cells in sheet.lines:
            label = f"↳ {label}" if kind in _BELONGS_TO_ROW_ABOVE else label
            texts = (" ".join([value, *details]).replace("*", r"\*") for value, details in cells)
            rows.append([_markdown(label), *texts])
        blocks += [f"## {_markdown(sheet.title)}"] if sheet.title else []
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        blocks += [" ".join(map(_markdown, sheet.notes))] if sheet.notes else []
    return "\n\n".join(blocks) + "\n"


def to_latex(document: Json) -> str:
    """Tables to include in a paper whose preamble loads booktabs and longtable."""
    out = [r"% Needs \usepackage{booktabs,longtable}"]
    for sheet in chain.from_iterable(map(sheets_of, document["tables"])):
        title = f"{document['title']}: {sheet.title}" if sheet.title else document["title"]
        caption = " ".join([f"{title}.", describe_run(document), READING_NOTE, *sheet.notes])
        headings = (r"\shortstack[r]{" + h.replace(" ", r"\\") + "}" for h in sheet.headings)
        out += [
            r"{\scriptsize\setlength{\tabcolsep}{2pt}\setlength{\LTcapwidth}{\textwidth}",
            # Centred, also where the table is wider than the text.
            r"\LTleft=0pt plus 1fill minus 1fill \LTright=\LTleft",
            r"\begin{longtable}{p{9em}" + "r" * len(sheet.headings) + "}",
            rf"\caption{{{_latex(caption)}}} \\ \toprule",
            " & ".join(["Row", *headings]) + r" \\ \midrule \endfirsthead",
        ]
        for label, kind, cells in sheet.lines:
            indent = r"\quad " if kind in _BELONGS_TO_ROW_ABOVE else ""
            values = [_latex(cell.value) for cell in cells]
            out.append(" & ".join([rf"\raggedright {indent}{_latex(label)}", *values]) + r" \\")
            # An interval and a deviation each take a line, so that the table fits the page.
            details = [cell.details for cell in cells]
            for texts in filter(any, zip_longest(*details, fillvalue="")):
                out.append(" & ".join(["", *(rf"\tiny {_latex(t)}" for t in texts)]) + r" \\")
        out += [r"\bottomrule", r"\end{longtable}}", ""]
    return "\n".join(out)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
