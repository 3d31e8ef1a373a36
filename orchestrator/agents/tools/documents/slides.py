"""Marks a presentation's slides, speaker notes and comments, which the library would run together or drop."""

from orchestrator.agents.tools.documents.order import Converted, some
from orchestrator.agents.tools.documents.package import Element, Package, add, words

DRAWING = {
    "http://schemas.openxmlformats.org/presentationml/2006/main": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "http://purl.oclc.org/ooxml/presentationml/main": "http://purl.oclc.org/ooxml/drawingml/main",
}


def extras(package: Package) -> Converted:
    main, hidden, comments = package.main(), [], []
    for number, entry in enumerate(package.xml(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        slide = package.xml(part := package.target(main, entry))
        if is_hidden := slide.get("show") in ("0", "false"):
            hidden.append(str(number))
        package.change(part, _headed(slide, f"(Slide {number}, hidden)" if is_hidden else f"(Slide {number})"))
        for held in package.related(part, "notesSlide"):
            notes = package.xml(held)
            if any(words(run) for run in notes.iter("{*}r")):
                package.change(held, _headed(notes, "Speaker notes:"))
        for held in package.related(part, "comments"):
            comments += [f"Slide {number}: {words(one)}" for one in package.xml(held).iter("{*}cm")]
    said = [f"Included here, but hidden in the show: slides {some(hidden)}."] if hidden else []
    if comments:
        said.append("Its comments are listed at its end.")
    return Converted("\n- ".join(["[Comments]", *comments]) if comments else "", said)


def _headed(slide: Element, text: str) -> Element:
    """Put a text box before all of a slide's shapes."""
    for shapes in slide.iterfind("{*}cSld/{*}spTree"):
        body = add(shapes, "sp", "txBody")
        body.append(paragraph := body.makeelement(f"{{{DRAWING[slide.tag[1:].partition('}')[0]]}}}p"))
        add(paragraph, "r", "t").text = text
        shapes.insert(0, body.getparent())
    return slide
