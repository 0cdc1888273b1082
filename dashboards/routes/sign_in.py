"""The routes that begin and end a session."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from ...storage.reviewers import Reviewer, check_key, redeem_link
from ..access import own_page
from ..site import Anyone, Visit

router = APIRouter()
Field = Annotated[str, Form()]


@router.get("/sign-in")
def ask(visit: Anyone, next: str = "/") -> Response:
    return RedirectResponse(own_page(next), 303) if visit.session else _form(visit, next)


@router.post("/sign-in")
def by_key(
    visit: Anyone, token: Field = "", name: Field = "", key: Field = "", next: Field = "/"
) -> Response:
    visit.access.check_form(visit.request, token)
    visit.access.check_guessing(visit.request)
    if reviewer := check_key(visit.site.first_settings, name, key):
        return _admit(visit, reviewer, next)
    visit.access.note_failure(visit.request)
    return _form(visit, next, "That name and key do not match.", name)


@router.get("/sign-in/link")
def by_link(visit: Anyone, token: str = "", next: str = "/") -> Response:
    # Failures are not counted here: any site could cause them, and lock a reviewer out.
    if reviewer := redeem_link(visit.site.first_settings, token):
        return _admit(visit, reviewer, next)
    if visit.session:
        return RedirectResponse(own_page(next), 303)
    return _form(visit, next, "That link has been used, or has expired.")


@router.post("/sign-out")
def sign_out(visit: Anyone, token: Field = "") -> Response:
    if visit.session:
        visit.access.check_form(visit.request, token)
        visit.access.sign_out(visit.request)
    return RedirectResponse("/", 303)


def _admit(visit: Visit, reviewer: Reviewer, next: str) -> Response:
    response = RedirectResponse(own_page(next), 303)
    visit.access.sign_in(visit.request, response, reviewer)
    return response


def _form(visit: Visit, next: str, error: str | None = None, name: str = "") -> Response:
    # The form's token needs a cookie to belong to. Signing in replaces that cookie.
    known = visit.access.cookie(visit.request)
    cookie = known or secrets.token_urlsafe()
    context = {"token": visit.access.form_token(cookie), "next": own_page(next), "sign_in": None}
    response = visit.page("sign_in.html", 403 if error else 200, error=error, name=name, **context)
    if not known:
        visit.access.set_cookie(response, cookie)
    return response
