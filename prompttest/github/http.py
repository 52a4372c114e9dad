"""Requests to GitHub's REST API: paging, retries, and naming the permission that is missing."""

import random
from collections.abc import Callable, Iterator
from time import sleep, time
from typing import Any

import requests

from prompttest import __version__
from prompttest.core.secrets import Secrets
from prompttest.errors import ServiceError
from prompttest.models.faults import seconds_until
from prompttest.nodes import clip

ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 120
TIMEOUT_SECONDS = (10, 30)


class GitHubError(ServiceError):
    def __init__(self, message: str, refused_with: int | None = None) -> None:
        """`refused_with` is the status of an answer that asking again would not change."""
        super().__init__(message)
        self.refused_with = refused_with

    @property
    def is_outage(self) -> bool:
        return self.refused_with is None


class Http:
    def __init__(self, api_url: str, token: str) -> None:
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
        for attempt in range(ATTEMPTS):
            wait = random.uniform(0.5, 1) * 2**attempt / 2
            try:
                response = self._session.request(method, url, json=body, timeout=TIMEOUT_SECONDS)
            except requests.RequestException:
                error = GitHubError(f"cannot reach GitHub for {what}")
            else:
                if response.ok:
                    return response
                # A proxy's error page may repeat the request's headers.
                said = self._secrets.hide(response.text)
                status = response.status_code
                error = GitHubError(
                    f"GitHub answered {status} to {what}: {clip(' '.join(said.split()), 200)}"
                )
                if (limit_wait := _rate_limit_wait(response)) is not None:
                    wait = limit_wait
                elif status == 403:
                    remedy = f'add "{permission}" under the job\'s permissions'
                    raise GitHubError(f"the token may not {what}; {remedy}", status)
                elif status < 500:
                    raise GitHubError(str(error), status)
            if attempt == ATTEMPTS - 1 or wait > LONGEST_WAIT_SECONDS:
                break
            sleep(wait)
            if went_through and (made := went_through()):
                return made
        raise error


def _content(response: requests.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise GitHubError("GitHub's reply is not JSON") from None


def _rate_limit_wait(response: requests.Response) -> float | None:
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if (wait := seconds_until(headers.get("retry-after"))) is not None:
        return wait
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) - time()) + 1
    return 60 if response.status_code == 429 or "rate limit" in response.text.lower() else None
