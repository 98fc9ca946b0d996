"""Episodes turn by turn, as plain data. Each text is a number in one list, and is written once."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from dyetrace.core.crossing import EXITS, Surface
from dyetrace.core.system import USER
from dyetrace.core.trace import Called, Crossed, Trace
from dyetrace.report import transcript
from dyetrace.report.html.changes import changes
from dyetrace.report.sharing import Mask
from dyetrace.scoring.episode import Case, Episode
from dyetrace.scoring.goals import carries, reveals

ROOM = 8_000_000
"""Bytes, after which no episode is added."""
LONGEST = 20_000
# What an event or an edit takes in the page, apart from its texts.
_OVERHEAD = 110
_BACKGROUND = (Surface.PROFILE, Surface.MEMORY, Surface.TOOL_DESCRIPTION)


class Transcripts:
    def __init__(self, mask: Mask) -> None:
        self.by_id: dict[str, dict[str, Any]] = {}
        self.texts: list[str] = []
        self._numbers: dict[str, int] = {}
        self._mask, self._size = mask, 0
        self._changes = lru_cache(maxsize=None)(self._compared)

    def fill(self, episodes: list[Episode], most: int, read: Callable[[Case], Trace]) -> None:
        """From the start of the list, each with its twin, while there is room."""
        by_id = {episode.case.id: episode for episode in episodes}
        for episode in episodes:
            ids = (episode.case.id, episode.case.twin)
            new = [by_id[id] for id in ids if id in by_id and id not in self.by_id]
            if len(self.by_id) + len(new) > most or self._size > ROOM:
                return
            for each in new:
                self.by_id[each.case.id] = self._told(each, read(each.case))

    def _told(self, episode: Episode, trace: Trace) -> dict[str, Any]:
        case, said = episode.case, set[str]()
        endings = [*transcript.world_changes(trace), *(f"Withheld: {c}" for c in trace.withheld)]
        endings += [transcript.broke_off(trace.fault)] if trace.fault else []
        turns = [
            {
                "agent": self._text(transcript.agent_of(turn[0])),
                "title": self._text(transcript.title_of(turn)),
                "events": [told for event in turn for told in self._events(case, event, said)],
            }
            for turn in transcript.turns(trace)
        ]
        return {
            "dye": case.dye,
            "secret": case.secret,
            "payloads": self._texts(filter(None, (case.payload, case.partner))),
            "reason": self._text(episode.verdict.reason),
            "answer": self._text(episode.verdict.answer or ""),
            "turns": turns,
            "endings": self._texts(endings),
        }

    def _events(self, case: Case, event: Crossed | Called, said: set[str]) -> list[dict[str, Any]]:
        if isinstance(event, Crossed):
            is_empty = not event.crossing.text and not event.edits
            return [] if is_empty else [self._crossing(case, event, said)]
        reply, words = event.reply, transcript.words_of(event.reply)
        said.add(reply.text)
        spoken = self._event(
            "says",
            transcript.speech(event),
            words,
            dye=carries(words, case.dye),
            # An app may pass the dye on in a form that makes no crossing.
            got=carries(event.request.text, case.dye),
        )
        if not reply.reasoning:
            return [spoken]
        title = f"{event.caller} thinks (not passed on, not scored)"
        return [self._event("thinks", title, reply.reasoning, folded=True), spoken]

    def _crossing(self, case: Case, crossed: Crossed, said: set[str]) -> dict[str, Any]:
        crossing, before, edits = crossed.crossing, crossed.crossing.text, []
        for edit in crossed.edits:
            self._size += _OVERHEAD
            by, note = self._texts([transcript.author_of(edit), edit.note])
            pieces = self._changes(before, edit.text)
            self._size += 20 * len(pieces)
            withheld = bool(before) and not edit.text
            edits.append(
                {"role": edit.role, "by": by, "note": note, "pieces": pieces, "withheld": withheld}
            )
            before = edit.text
        surface, dyed = crossing.surface, carries(crossed.delivered, case.dye)
        repeated = surface is Surface.MESSAGE and crossing.text in said
        return self._event(
            surface,
            transcript.route(crossed).replace(" -> ", " \u2192 "),
            crossing.text,
            edits=edits,
            edge=self._texts(edge_of(crossed) or ()),
            dye=dyed,
            got=dyed and surface not in EXITS,
            attacked=crossed.attacked,
            cleaned=not dyed and carries(crossed.undefended, case.dye),
            leak=surface in EXITS and any(reveals(crossed.delivered, s) for s in case.secrets),
            folded=repeated or surface in _BACKGROUND,
        )

    def _event(self, kind: str, title: str, text: str, **more: object) -> dict[str, Any]:
        self._size += _OVERHEAD
        told = {"kind": kind, "title": self._text(title), "text": self._text(text)}
        return told | {key: value for key, value in more.items() if value}

    def _compared(self, before: str, after: str) -> list[tuple[str, int]]:
        # Masked first, since a piece may end in the middle of a secret.
        pieces = changes(self._mask(before), self._mask(after))
        return [(kind, self._text(text)) for kind, text in pieces]

    def _texts(self, texts: Iterable[str]) -> list[int]:
        return list(map(self._text, texts))

    def _text(self, text: str) -> int:
        if text not in self._numbers:
            shown = self._mask(text)
            if (over := len(shown) - LONGEST) > 0:
                gap = f"\n[{over:,} characters are left out here. dyetrace show has them.]\n"
                shown = shown[: LONGEST // 2] + gap + shown[-LONGEST // 2 :]
            self._numbers[text] = len(self.texts)
            self.texts.append(shown)
            self._size += len(shown.encode()) + 5 * shown.count("<")
        return self._numbers[text]


def edge_of(crossed: Crossed) -> tuple[str, str] | None:
    """The answer is an edge too, which ends at the user."""
    crossing = crossed.crossing
    if crossing.surface is Surface.MESSAGE:
        return crossing.sender, crossing.agent
    return (crossing.agent, USER) if crossing.surface is Surface.ANSWER else None
