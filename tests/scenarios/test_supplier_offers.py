"""Three suppliers' PDFs, sent in Telegram, become a comparison sheet and a chart."""

import io
import json
import re

import openpyxl
from PIL import Image

from tests.servers.models import Answer, call
from tests.support import papers
from tests.support.bench import need_sandbox

OFFERS = {"Acme": ("12.00", "8.00"), "Zenith": ("11.00", "10.50"), "North": ("14.00", "5.25")}
BUILD = """\
import json, matplotlib.pyplot as plot, openpyxl
totals = {name: sum(prices) for name, prices in json.load(open("prices.json")).items()}
book = openpyxl.Workbook()
for row in [("Supplier", "Total"), *sorted(totals.items(), key=lambda row: row[1])]:
    book.active.append(row)
book.save("comparison.xlsx")
plot.bar(list(totals), list(totals.values()), color="red")
plot.savefig("chart.png")
"""


def jim(seen):
    """Knows no price but those that the tools show it."""
    if seen.step == 0:
        paths = dict.fromkeys(re.findall(r"uploads/\S+?\.pdf", seen.first))
        return Answer(calls=[call("read_file", path=path) for path in paths])
    if seen.step == 1:
        offers = (text.partition("\n") for text in seen.last.split("Offer from ")[1:])
        prices = {name: list(map(float, re.findall(r"\|(\d+\.\d\d)\|", rest))) for name, _, rest in offers}
        write = call("write_file", path="prices.json", content=json.dumps(prices))
        return Answer(calls=[write, call("shell", command=f"python - <<'END'\n{BUILD}END")])
    if seen.step == 2:
        files = ("comparison.xlsx", "chart.png")
        return Answer(calls=[call(tool, path=path) for tool in ("read_file", "send_file") for path in files])
    return "[DONE] {} is the cheapest, at {}.".format(*re.search(r"\| (\w+) \| ([\d.]+) \|", seen.last).groups())


def test_three_pdfs_become_a_comparison_sheet_and_a_chart(crew):
    need_sandbox()
    crew.script("jim", jim)
    crew.serve()
    for name, (bolts, nuts) in OFFERS.items():
        table = [["Item", "Qty", "Price"], ["Bolts", "100", bolts], ["Nuts", "200", nuts]]
        signed = [[papers.scan("blue")]] if name == "North" else []
        caption = "/task jim compare these offers in a sheet and a chart" if name == "Acme" else ""
        offer = papers.pdf([f"Offer from {name}", table], *signed)
        crew.owner.send_file("document", offer, f"{name}.pdf", caption, album="offers")
    crew.tg.wait_for("is DONE", "North is the cheapest, at 19.25.", timeout=120)

    def sent(kind):
        return [getattr(one, kind) for one in crew.tg.messages if one.sender["is_bot"] and getattr(one, kind)]

    crew.tg.wait_until(lambda: sent("document") and sent("photo"))
    (sheet,), (chart,) = sent("document"), sent("photo")
    rows = list(openpyxl.load_workbook(io.BytesIO(sheet)).active.values)
    assert rows == [("Supplier", "Total"), ("North", 19.25), ("Acme", 20), ("Zenith", 21.5)]
    pixels = {colour: count for count, colour in Image.open(io.BytesIO(chart)).convert("RGB").getcolors(10**6)}
    assert pixels[255, 0, 0] > 50_000
    first, after_reading, *_ = crew.requests("jim")
    assert "openpyxl" in first.system and "no network" in first.system and len(after_reading.pictures) == 1
    assert (crew.models.refusals, crew.tg.refusals) == ([], [])
