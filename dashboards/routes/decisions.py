"""The forms by which a reviewer decides. Each posts to the page that shows it."""

import asyncio
import logging
from collections.abc import Callable
from datetime import date
from functools import partial
from threading import Thread
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from ...fairness.errors import FairkeepError
from ...ledger import review
from ...ledger.review import Signature
from ...ledger.transitions import Stage
from ...settings import Monitor
from ...tasks.notify import notify
from ..site import Anyone, Visit
from .pages import change_page, monitor_of, monitor_page, owner_of

router = APIRouter()


class Decision(BaseModel):
    """A filled-in form. Its page shows it again where the decision is refused."""

    token: str = ""
    action: str = ""
    reason: str = ""
    sha256: str = ""
    incident: str = ""
    on: str = ""

    def day(self) -> date | None:
        try:
            return date.fromisoformat(self.on) if self.on else None
        except ValueError:
            raise FairkeepError("write the day like 2026-03-04") from None


Sent = Annotated[Decision, Form()]


@router.post("/changes/{id}")
async def decide_change(visit: Anyone, id: str, form: Sent) -> Response:
    def act(monitor: Monitor, by: Signature) -> str:
        if form.action == "approve":
            if review.approve(monitor, id, by, form.sha256).state is Stage.PROPOSED:
                return f"You have endorsed {id}. It needs a second person's approval."
            return f"You have approved {id}. Its policy is exported for the serving system."
        if form.action == "reject":
            review.reject(monitor, id, by)
            return f"You have rejected {id}."
        if form.action == "live":
            review.mark_live(monitor, id, by, form.day())
            return f"You have marked {id} live. The next runs will check that it works."
        if form.action == "rollback":
            restored = review.rollback(monitor, id, by, form.day())
            now = f"{restored.id} is exported again" if restored else "No policy is exported now"
            return f"You have rolled {id} back. {now}."
        raise HTTPException(400, "That is no decision about a change.")

    owner, page = partial(owner_of, visit, id), partial(change_page, visit, id)
    return await asyncio.to_thread(_decide, visit, form, owner, act, page)


@router.post("/monitors/{name}")
async def quiet_incident(visit: Anyone, name: str, form: Sent) -> Response:
    def act(monitor: Monitor, by: Signature) -> str:
        review.acknowledge(monitor, form.incident, by, form.day())
        return f"No reminders of {form.incident} until {form.on or 'there is new trouble'}."

    owner, page = partial(monitor_of, visit, name), partial(monitor_page, visit, name)
    return await asyncio.to_thread(_decide, visit, form, owner, act, page)


def _decide(
    visit: Visit,
    form: Decision,
    owner: Callable[[], Monitor],
    act: Callable[[Monitor, Signature], str],
    page: Callable[..., Response],
) -> Response:
    """May wait for a run, so it is called in asyncio's threads, which pages do not use."""
    if visit.session is None:
        raise visit.to_sign_in()
    visit.access.check_form(visit.request, form.token)
    monitor = owner()
    try:
        by = Signature(visit.session.name, form.reason.replace("\r\n", "\n").strip())
        visit.session.notice = act(monitor, by)
    except FairkeepError as refusal:
        return page(code=409, error=f"Nothing was recorded: {refusal}.", form=form)
    Thread(target=_deliver, args=(monitor,), name="notify", daemon=True).start()
    return RedirectResponse(visit.request.url.path, 303)


def _deliver(monitor: Monitor) -> None:
    try:
        notify(monitor)
    except FairkeepError as error:
        logging.getLogger(__name__).warning("Alerts wait for the next run: %s", error)
