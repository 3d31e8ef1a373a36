"""One line of the table."""

from dataclasses import dataclass

HEAD = "| Measure | Figures | Ratio | Target | Met |\n| --- | --- | --- | --- | --- |"


@dataclass(frozen=True)
class Row:
    measure: str
    figures: str
    ratio: float | None
    target: str
    met: bool

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        return f"| {self.measure} | {self.figures} | {ratio} | {self.target} | {'yes' if self.met else '**no**'} |"
