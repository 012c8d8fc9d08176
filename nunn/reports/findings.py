"""What a diagnosis is made of."""

from dataclasses import dataclass
from typing import NamedTuple

NO_BETTER = "no better than a constant"


class Finding(NamedTuple):
    """What was seen, the evidence for it, and the first thing to try."""

    kind: str
    evidence: str
    advice: str

    @property
    def title(self) -> str:
        """Its kind, to start a sentence."""
        return self.kind[0].upper() + self.kind[1:]

    def __str__(self) -> str:
        return f"{self.title}: {self.evidence}. {self.advice}."


@dataclass(frozen=True)
class Diagnosis:
    """A verdict on how training ended, and any other problems that were found."""

    verdict: Finding
    problems: list[Finding]

    def findings(self) -> list[Finding]:
        """The verdict, and then the problems."""
        return [self.verdict, *self.problems]

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings()))
