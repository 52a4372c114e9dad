"""Requests to GitHub's REST API: paging, retries, and naming the permission that is missing."""

import logging
from collections.abc import Callable, Iterator
from time import monotonic, sleep, time
from typing import Any

import requests

from prompttest import __version__
from prompttest.core.errors import ServiceError
from prompttest.core.retries import MAX_WAIT_SECONDS, Backoff, Clock, retry_after
from prompttest.core.secrets import Secrets
from prompttest.core.text import clip

MAX_ATTEMPTS = 5
BACKOFF = Backoff(first_seconds=0.5, max_seconds=4)
# GitHub asks for a minute after a secondary rate limit that names no wait, and for longer each time.
SECONDARY_LIMIT_SECONDS = 60
TIMEOUT_SECONDS = (10, 30)

log = logging.getLogger(__name__)


class GitHubError(ServiceError):
    def __init__(self, message: str, refused_with: int | None = None) -> None:
        """`refused_with` is the status of an answer that asking again would not change."""
        super().__init__(message)
        self.refused_with = refused_with

    @property
    def is_outage(self) -> bool:
        return self.refused_with is None


class Http:
    def __init__(self, api_url: str, token: str, clock: Clock | None = None) -> None:
        self._clock = clock or Clock(monotonic, time, sleep)
        self._root, self._token = api_url.rstrip("/"), token
        self._secrets = Secrets([token])
        self._session = requests.Session()
        self._session.headers.update(
            {
                "Accept": "application/vnd.github+json",
                "X-GitHub-Api-Version": "2022-11-28",
                "User-Agent": f"prompttest/{__version__}",
            }
        )
        self._session.auth = self._authorize

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def call(
        self,
        method: str,
        path: str,
        permission: str,
        body: object = None,
        went_through: Callable[[], Any] | None = None,
    ) -> Any:
        """The reply's JSON. A write that fails may have been made all the same; `went_through` finds it."""
        reply = self._send(method, self._root + path, permission, body, went_through)
        return _content(reply) if isinstance(reply, requests.Response) else reply

    def find(self, path: str, permission: str) -> Any:
        """None where there is no such thing."""
        try:
            return self.call("GET", path, permission)
        except GitHubError as error:
            if error.refused_with == 404:
                return None
            raise

    def pages(self, path: str, permission: str) -> Iterator[Any]:
        url: str | None = f"{self._root}{path}?per_page=100"
        while url:
            response = self._send("GET", url, permission)
            yield from _content(response)
            url = response.links.get("next", {}).get("url")
            if url and not url.startswith(f"{self._root}/"):
                raise GitHubError("GitHub's next page lies at another address")

    def _send(
        self,
        method: str,
        url: str,
        permission: str,
        body: object = None,
        went_through: Callable[[], Any] | None = None,
    ) -> Any:
        what = f"{method} {url.removeprefix(self._root).partition('?')[0]}"
        failures = 0
        while True:
            try:
                response = self._session.request(method, url, json=body, timeout=TIMEOUT_SECONDS)
            except requests.RequestException:
                error, asked_seconds = GitHubError(f"cannot reach GitHub for {what}"), None
            else:
                log.debug("GitHub answered %d to %s", response.status_code, what)
                if response.ok:
                    return response
                asked_seconds = _wait_asked_for(response, failures, self._clock.time())
                error = self._error(response, what, permission, may_pass=asked_seconds is not None)
            failures += 1
            wait_seconds = BACKOFF.wait_seconds(failures, asked_seconds)
            if not error.is_outage or failures == MAX_ATTEMPTS or wait_seconds > MAX_WAIT_SECONDS:
                raise error
            log.debug("%s; trying again in %.2f s", error, wait_seconds)
            self._clock.sleep(wait_seconds)
            made = went_through() if went_through else None
            if made:
                return made

    def _error(self, response: requests.Response, what: str, permission: str, may_pass: bool) -> GitHubError:
        status = response.status_code
        # A proxy's error page may repeat the request's headers.
        said = clip(" ".join(self._secrets.hide(response.text).split()), 200)
        message = f"GitHub answered {status} to {what}: {said}"
        if may_pass or status >= 500:
            return GitHubError(message)
        if status == 403:
            remedy = f'add "{permission}" under the job\'s permissions'
            return GitHubError(f"the token may not {what}; {remedy} (GitHub says: {said})", status)
        return GitHubError(message, status)


def _content(response: requests.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise GitHubError("GitHub's reply is not JSON") from None


def _wait_asked_for(response: requests.Response, earlier_failures: int, now: float) -> float | None:
    """The seconds to wait after a rate limit or an outage, by GitHub's own rules. None if it names none."""
    status, headers = response.status_code, response.headers
    if status >= 500:
        return retry_after(headers, now)
    if status not in (403, 429):
        return None
    seconds = retry_after(headers, now)
    if seconds is not None:
        return seconds
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - now) + 1
    if status == 429 or "rate limit" in response.text.lower():
        return SECONDARY_LIMIT_SECONDS * 2.0**earlier_failures
    return None
