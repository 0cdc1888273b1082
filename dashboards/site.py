"""What every route shares: the settings, the visitor, and the frame around a page."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse

from ..settings import Settings, load_settings
from .access import Access, sign_in_address
from .rendering import render


class Site:
    """One running dashboard."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self.access = access
        self.first_settings = self._settings = settings
        """Those it started with, which fix the address and the state folder."""
        self._stamp = self._stamp_now()

    @property
    def settings(self) -> Settings:
        """As the file is now: a decision obeys today's rules, and the ledger records them."""
        if (stamp := self._stamp_now()) != self._stamp:
            self._settings, self._stamp = load_settings(self._settings.path), stamp
        return self._settings

    def _stamp_now(self) -> tuple[int, int] | None:
        path = self._settings.path
        return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


class Visit:
    """One request, and who made it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.access = self.site.access
        self.session = self.access.session(request)

    def to_sign_in(self) -> HTTPException:
        return HTTPException(303, headers={"Location": sign_in_address(self.request)})

    def page(self, template: str, code: int = 200, **context: Any) -> HTMLResponse:
        notice = None
        if self.session:
            notice, self.session.notice = self.session.notice, None
        frame = {
            "reviewer": self.session and self.session.name,
            "token": self.access.form_token(self.access.cookie(self.request)),
            "sign_in": sign_in_address(self.request),
            "notice": notice,
        }
        return HTMLResponse(render(template, **(frame | context)), code)


Anyone = Annotated[Visit, Depends(Visit)]


def _reader(visit: Anyone) -> Visit:
    if not (visit.session or visit.access.may_read_unsigned(visit.request)):
        raise visit.to_sign_in()
    return visit


Reader = Annotated[Visit, Depends(_reader)]
