"""What the page asks a reviewer, in words that need no knowledge of models."""

import math
from collections.abc import Sequence
from typing import Any

from monitor.inbox.review import HeldAnswer
from monitor.inbox.verdicts import class_count, same_answer
from monitor.routing.escalations import Escalation
from monitor.scoring.answers import spelling
from monitor.scoring.classes import MAX_CLASSWISE

#: Its `text`, a `hint` to show beside that, and the `verdict` to post.
Button = dict[str, Any]

_WHY = {
    "hold": "The model may be getting requests like this one wrong, so a person decides for now.",
    "disagreement": "Several models looked at this together, and they disagree.",
    "entropy": "The model is torn between many answers.",
    "abstained": "The model left the decision to a person.",
    "no_confidence": "The model didn't say how sure it is.",
}
#: An audit that is skipped spoils the sample, so nothing here calls it random or optional.
_AUDIT = "This answer needs a person's check. Your verdict shows how far the model can be trusted."
_ALWAYS = "A person always decides this kind of request."


def question(answers: Sequence[HeldAnswer]) -> dict[str, Any]:
    """Why a request is here, the buttons to offer, and whether an answer may be typed."""
    events = [answer.escalation() for answer in answers]
    sizes = [class_count(a) if e["choices"] else 0 for a, e in zip(answers, events, strict=True)]
    why = dict.fromkeys(_why(events[0]))
    if len(_by_answer(events)) > 1:
        why["The models gave different answers."] = None
    if any(sizes):
        ask, buttons = "What is the right answer?", _choices(events)
        typed = not all(0 < size <= MAX_CLASSWISE for size in sizes)
    else:
        ask, buttons = _judgements(events)
        typed = any(e["answer"] is not None or e["confidence"] is None for e in events)
    return {"why": list(why), "question": ask, "buttons": buttons, "typed": typed}


def _why(event: Escalation) -> list[str]:
    found = [_WHY[reason] for reason in event["reasons"] if reason in _WHY]
    if "low_confidence" in event["reasons"]:
        found.insert(0, _ALWAYS if event["penalty"] is None else _unsure(event))
    return found or [_AUDIT]


def _unsure(event: Escalation) -> str:
    if (calibrated := event["calibrated_confidence"]) is None:
        how = f"The model is {_percent(event['confidence'])} sure"
    else:
        how = f"The model gets about {_percent(calibrated)} of answers like this one right"
    return f"{how}, which isn't enough to answer without a person."


def _choices(events: Sequence[Escalation]) -> list[Button]:
    """Every model's choices, the likeliest first.

    Figures are shown only for a lone model, and not for an audit, whose 99% would be waved through.
    """
    hints = len(events) == 1 and events[0]["action"] != "audit"
    choices = [choice for event in events for choice in event["choices"]]
    if len(events) > 1:
        choices.sort(key=lambda choice: -choice.get("probability", 0))
    buttons: dict[object, Button] = {}
    for choice in choices:
        answer, hint = choice["answer"], _support(choice) if hints else ""
        buttons.setdefault(spelling(answer), _button(_text(answer), {"label": answer}, hint))
    return list(buttons.values())


def _judgements(events: Sequence[Escalation]) -> tuple[str, list[Button]]:
    """Free text may be right in many wordings, so each answer is judged rather than compared."""
    groups = _by_answer(events)
    ids = [event["event_id"] for group in groups for event in group]

    def judging(text: str, right: Sequence[Escalation]) -> Button:
        own = {event["event_id"] for event in right}
        return _button(text, {"correct": {id: id in own for id in ids}})

    if not groups:
        return "What is the right answer?", []
    if len(groups) == 1:
        ask, buttons = "Is the model's answer right?", [judging("Right", events)]
        buttons.append(judging("Wrong", []))
    else:
        ask = "Which answer is right?"
        buttons = [judging(_text(group[0]["answer"], group[0]["model"]), group) for group in groups]
        both = len(groups) == 2
        buttons.append(judging("Both are right" if both else "All are right", events))
        buttons.append(judging("Neither is right" if both else "None is right", []))
    for button in _choices(events):
        if not any(same_answer(button["verdict"]["label"], e["answer"]) for e in events):
            buttons.append(button | {"text": f"No, it is {button['text']}"})
    return ask, buttons


def _by_answer(events: Sequence[Escalation]) -> list[list[Escalation]]:
    """The escalations that have an answer to judge, grouped by it."""
    groups: list[list[Escalation]] = []
    for event in events:
        if event["answer"] is not None or event["confidence"] is not None:
            alike = [group for group in groups if same_answer(group[0]["answer"], event["answer"])]
            if alike:
                alike[0].append(event)
            else:
                groups.append([event])
    return groups


def _button(text: str, verdict: dict[str, Any], hint: str = "") -> Button:
    return {"text": text, "hint": hint, "verdict": verdict}


def _text(answer: object, model: str = "the model") -> str:
    if answer is None:
        return f"The answer of {model}"
    return str(answer).lower() if isinstance(answer, bool) else str(answer)


def _support(choice: dict[str, Any]) -> str:
    if votes := choice.get("votes"):
        return f"{votes} vote{'s' * (votes > 1)}"
    return _percent(choice["probability"]) if "probability" in choice else ""


def _percent(share: float) -> str:
    """Rounded down, so that 99.9% doesn't read as certain."""
    return f"{math.floor(share * 100 + 1e-6)}%" if share >= 0.01 or not share else "under 1%"
