"""`make generate`: writes the dashboards as JSON."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.source import fleet, model, review, worker

FOLDER = Path(__file__).parent / "dashboards"


def dashboards() -> dict[str, str]:
    """Each file's text, by its name."""
    boards = {"fleet": fleet, "model": model, "review": review, "worker": worker}
    return {
        f"{name}.json": json.dumps(board.build().build(), cls=JSONEncoder, indent=2, sort_keys=True)
        + "\n"
        for name, board in boards.items()
    }


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
