"""What a workbook holds besides its visible values: hidden parts, formulas with no result, comments and charts."""

from collections.abc import Iterator
from itertools import groupby

from orchestrator.agents.tools.documents.order import Converted, some
from orchestrator.agents.tools.documents.package import Element, Package, add, words

YES = ("1", "true")
MAX_CELLS = 200_000  # of one sheet; the library refuses a whole workbook over a much larger one


def extras(package: Package) -> Converted:
    """List what the library leaves out. Also write each formula with no result into its cell, and cut long sheets."""
    book = package.xml(main := package.main())
    # Programs that cannot calculate save no result, or save 0 and ask for a calculation on opening.
    is_stale = any(setting.get("fullCalcOnLoad") in YES for setting in book.iter("{*}calcPr"))
    notes, comments, hidden = [], [], []
    for sheet in book.iter("{*}sheet"):
        name, part = f'"{sheet.get("name")}"', package.target(main, sheet)
        if sheet.get("state", "visible") != "visible":
            hidden.append(name)
            continue
        notes += [f"Sheet {name}: {note}" for note in _survey(package, part, is_stale)]
        for held in package.related(part, "comments"):
            comments += [f"{name} {one.get('ref')}: {words(one)}" for one in package.xml(held).iter("{*}comment")]
    if hidden:
        notes.insert(0, f"Left out: the hidden sheets {some(hidden)}. A script can read them.")
    if comments:
        notes.append("Its comments are listed at its end.")
    return Converted("\n- ".join(["[Comments]", *comments]) if comments else "", notes)


def _survey(package: Package, part: str, is_stale: bool) -> Iterator[str]:
    rows, columns, unsaved, number = [], [], [], 0
    cells = count = shown = last_shown = 0
    for element in package.stream(part, "col", "row"):
        is_hidden = element.get("hidden") in YES
        if element.tag.endswith("col"):
            if is_hidden:
                columns.append(_span(_letters(element.get("min")), _letters(element.get("max"))))
            continue
        number = int(element.get("r", number + 1))
        cells, count = cells + len(element), count + 1
        if cells > MAX_CELLS:
            continue
        shown, last_shown = count, number
        if is_hidden and len(element):
            rows.append(number)
        unsaved += [cell.get("r", "?") for cell in _unsaved(element, is_stale)]
    if unsaved or shown < count:
        sheet = package.up_to(part, "row", shown) if shown < count else package.xml(part)
        package.change(part, _with_formulas(sheet, is_stale))
    if shown < count:
        yield f"rows {last_shown + 1:,} to {number:,} are left out, since it is so long. A script can read them all."
    if rows:
        runs = ([row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]))
        spans = [_span(str(run[0]), str(run[-1])) for run in runs]
        yield f"the hidden or filtered rows {some(spans)} are left out. Its totals may count them."
    if columns:
        yield f"the hidden columns {some(columns)} are left out."
    if unsaved:
        yield f"no value is saved for the formulas in {some(unsaved)}, so each shows as its formula."
    if package.related(part, "drawing"):
        yield "its charts, pictures and text boxes are left out."


def _unsaved(within: Element, is_stale: bool) -> Iterator[Element]:
    for cell in [formula.getparent() for formula in within.iter("{*}f")]:
        value = cell.findtext("{*}v")
        is_empty_text = value == "" and cell.get("t") == "str"
        if cell.tag.endswith("}c") and ((not value and not is_empty_text) or (is_stale and value == "0")):
            yield cell


def _with_formulas(sheet: Element, is_stale: bool) -> Element:
    for cell in _unsaved(sheet, is_stale):
        formula = cell.findtext("{*}f") or "(the formula beside or above it, continued)"
        cell[:] = []
        cell.set("t", "inlineStr")
        add(cell, "is", "t").text = f"={formula}"
    return sheet


def _letters(column: str) -> str:
    from openpyxl.utils import get_column_letter  # type: ignore[import-untyped]

    return str(get_column_letter(int(column)))


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"
