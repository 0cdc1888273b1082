import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairkeep.dashboards import access
from fairkeep.dashboards.app import create_app
from fairkeep.dashboards.routes import pages
from fairkeep.dashboards.serving import running_dashboard, sign_in_link
from fairkeep.fairness.errors import FairkeepError
from fairkeep.storage import reviewers
from fairkeep.storage.reviewers import add_reviewer, remove_reviewer
from support import free_port

PAGES = [
    route.path.format(name="hiring", id="hiring-c1", table="checks")
    for route in pages.router.routes
]


def signed_in(visitor):
    return "Sign out" in visitor.text("/")


def in_process(settings, bound):
    """Gets pages from a dashboard that believes it listens on `bound`, with no socket."""
    transport = httpx.ASGITransport(create_app(settings, bound, 8642))
    client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8642")

    def get(path, headers):
        with ThreadPoolExecutor() as pool:  # The browser's event loop may hold this thread.
            return pool.submit(asyncio.run, client.get(path, headers=headers)).result()

    return get


@pytest.mark.parametrize(
    ("bound", "url", "headers"),
    [
        ("0.0.0.0", "http://127.0.0.1:8642", {}),
        ("127.0.0.1", "https://fairkeep.example.com", {}),
        ("127.0.0.1", "http://127.0.0.1:8642", {"X-Forwarded-For": "127.0.0.1"}),
        ("127.0.0.1", "http://127.0.0.1:8642", {"Forwarded": "for=unknown"}),
    ],
)
def test_beyond_loopback_or_through_a_proxy_every_page_needs_sign_in(employer, bound, url, headers):
    employer.configure(top=f'dashboard_url = "{url}"')
    get = in_process(employer.settings, bound)
    for page in PAGES:
        answer = get(page, headers=headers)
        assert (answer.status_code, answer.headers["location"]) == (303, f"/sign-in?next={page}")
    assert "hiring" not in get("/sign-in", headers=headers).text


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("localhost:8642", 200),
        ("[::1]:8642", 200),
        ("Fairkeep.Example.com", 200),
        ("other.example.com", 400),
        ("localhost.example.com", 400),
        ("other.example.com@localhost", 400),
        ("", 400),
    ],
)
def test_only_our_own_names_are_answered(employer, host, code):
    employer.configure(top='dashboard_url = "https://fairkeep.example.com"')
    answer = in_process(employer.settings, "127.0.0.1")("/sign-in", headers={"Host": host})
    assert answer.status_code == code
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    if code == 200:
        assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(
            answer.headers["set-cookie"].split("; ")
        )


def test_sign_in_leads_back_to_the_page_and_replaces_the_cookie(employer, visit):
    employer.configure(top='dashboard_url = "http://fairkeep.example.com"')
    visitor, key = visit(employer), add_reviewer(employer.settings, "Dana")
    form = visitor.get("/monitors/hiring/ledger?page=1").url.raw_path.decode()
    before = dict(visitor.cookies)
    answer = visitor.submit(form, name=" dana", key=key + "\n")
    assert answer.url.raw_path == b"/monitors/hiring/ledger?page=1"
    assert "Dana" in answer.text
    assert dict(visitor.cookies) != before


@given(st.text() | st.from_regex(r"[/\\\t\n.:a?@]{1,8}", fullmatch=True))
def test_sign_in_never_leads_to_another_site(target):
    page = access.own_page(target)
    assert page == "/" or (page[0] == "/" and page[1] not in "/\\" and page.isprintable())


def test_a_wrong_key_is_refused_and_guessing_is_stopped_for_a_while(employer, visit, monkeypatch):
    visitor, key = visit(employer), add_reviewer(employer.settings, "dana")
    sign_in_link(employer.settings, "keyless")
    wrong = [("dana", key[:-1]), ("erin", key), ("dana", ""), ("keyless", ""), ("é", "é")] * 2
    for name, guess in wrong:
        assert visitor.submit("/sign-in", name=name, key=guess).status_code == 403
    assert visitor.submit("/sign-in", name="dana", key=key).status_code == 429
    assert not signed_in(visitor)
    monkeypatch.setattr(access, "FAILURE_SECONDS", 0)
    visitor.submit("/sign-in", name="dana", key=key)
    assert signed_in(visitor)


def test_removal_ends_a_session_even_if_the_name_is_added_again(employer, visit):
    visitor = visit(employer).sign_in("dana")
    link = sign_in_link(employer.settings, "dana", visitor.address)
    remove_reviewer(employer.settings, "dana")
    assert not signed_in(visitor)
    add_reviewer(employer.settings, "dana")
    assert not signed_in(visitor)
    assert visitor.get(link).status_code == 403


def test_a_session_ends_with_sign_out_or_with_time(employer, visit, monkeypatch):
    visitor = visit(employer).sign_in("dana")
    visitor.post("/sign-out", data=visitor.hidden("/"))
    assert not signed_in(visitor)
    monkeypatch.setattr(access, "SESSION_SECONDS", -1)
    assert not signed_in(visitor.sign_in("erin"))


def test_a_link_signs_in_once_and_not_after_it_expires(employer, visit, monkeypatch):
    first = visit(employer)
    second = first.another()
    link = sign_in_link(employer.settings, "dana", first.address, "/monitors/hiring")
    assert first.get(link).url.raw_path == b"/monitors/hiring"
    assert second.get(link).status_code == 403
    monkeypatch.setattr(reviewers, "LINK_LIFE", timedelta(0))
    assert second.get(sign_in_link(employer.settings, "dana", first.address)).status_code == 403
    assert (signed_in(first), signed_in(second)) == (True, False)


def test_keys_and_links_are_stored_as_hashes_in_a_private_file(employer):
    token = sign_in_link(employer.settings, "dana").rpartition("=")[2]
    key = add_reviewer(employer.settings, "dana")
    roster = employer.settings.state / "reviewers.json"
    assert key not in roster.read_text()
    assert token not in roster.read_text()
    assert roster.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["", " ", "Fairkeep", "a\nb", "x" * 101, "DANA"])
def test_a_name_that_the_ledger_could_mistake_is_refused(employer, name):
    add_reviewer(employer.settings, "dana")
    with pytest.raises(FairkeepError, match="reviewer"):
        add_reviewer(employer.settings, name)


def test_a_large_body_is_refused_however_it_is_sent(employer, visit):
    visitor, form = visit(employer), {"Content-Type": "application/x-www-form-urlencoded"}
    assert visitor.post("/sign-in", data={"name": "x" * 70_000}).status_code == 413
    chunks = (b"x" * 1000 for _ in range(70))
    assert visitor.post("/sign-in", content=chunks, headers=form).status_code == 413


def test_the_port_comes_from_the_settings_and_a_taken_one_is_named(employer):
    port = free_port()
    employer.configure(top=f'dashboard_url = "http://localhost:{port}"')
    with running_dashboard(employer.settings) as address:
        assert address == f"http://127.0.0.1:{port}"
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(FairkeepError, match=f"port {port}"),
        running_dashboard(employer.settings),
    ):
        pass
