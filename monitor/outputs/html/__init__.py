"""The report as an HTML page: one file that works offline, or a page that a worker serves.

Start at `page`. `sections` chooses the content, the templates in assets/ lay it out, and Plotly
draws the charts in the browser.
"""

import asyncio
import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from monitor.config.base import DAY
from monitor.evaluation.snapshot import Blindness, Snapshot
from monitor.evaluation.timeline import timeline
from monitor.outputs import headline, numbers, promises, scope
from monitor.outputs.dates import Dates, moment
from monitor.outputs.html.live import Live
from monitor.outputs.html.scripts import scripts
from monitor.outputs.html.sections import Timelines, sections
from monitor.store import Store

#: On a timeline longer than this, the last day is too small to read, so it gets its own chart.
_LONG = 4 * DAY
_CODE = re.compile(r"`([a-z_. ]{1,40})`")


async def page(store: Store, snapshot: Snapshot) -> str:
    """The page as one file. Errors from the store are passed on."""
    return await asyncio.to_thread(render, snapshot, await read_timelines(store, snapshot))


async def read_timelines(store: Store, snapshot: Snapshot) -> Timelines:
    """It reads one stream at a time, so it blocks the event loop only briefly."""
    timelines: Timelines = {}
    for name, model in snapshot.models.items():
        whole, recent = await timeline(store, snapshot, model), None
        ends_now = snapshot.dated and model.until >= snapshot.time
        if ends_now and len(whole.start) and whole.end[-1] - whole.start[0] > _LONG:
            recent = await timeline(store, snapshot, model, DAY)
        timelines[name] = whole, recent
    return timelines


def render(snapshot: Snapshot, timelines: Timelines, live: Live | None = None) -> str:
    """A `live` page links to other views, loads its scripts from the worker and renews itself."""
    return _template().render(
        snapshot=snapshot,
        title=scope.title(snapshot),
        hindsight=scope.hindsight(snapshot),
        counts=list(scope.counts(snapshot)),
        dates=Dates.of(snapshot),
        models=sections(snapshot, timelines),
        blind=snapshot.blind,
        live=live,
    )


def apology(problem: str, blind: tuple[Blindness, ...], live: Live) -> str:
    """A live page with no figures, which says why."""
    return _template().render(snapshot=None, problem=problem, blind=blind, live=live)


def _prose(text: str) -> Markup:
    """Escape a sentence, and set the settings and commands that it names as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (
        headline.interval,
        moment,
        numbers.percent,
        numbers.points,
        numbers.signed,
        numbers.tiny,
        promises.share,
        promises.threshold,
    )
    environment.filters |= {each.__name__: each for each in formats}
    environment.filters |= {"thousands": "{:,}".format, "prose": _prose}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html", globals={"scripts": scripts()})
