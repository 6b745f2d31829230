"""Calls and checks that several test files share."""

import socket
from http.client import HTTPResponse
from pathlib import Path

import httpx

from tests.support.waiting import wait_until

API_KEY = "everything-4f1c9a"
SCORE_KEY = "scoring-only-77b2e0"


def fit_model(stack, **body):
    job = stack.fit(**body)
    assert job["status"] == "succeeded", job["error"]
    return job["model"]


def import_model(stack, model_export, name=None):
    response = stack.http.post(
        "/v1/models", content=model_export, params={"name": name} if name else {}
    )
    assert response.status_code == 201, response.text
    return response.json()


def create_client(stack, key=None):
    """On a connection of its own, which may reach any of the API's processes."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(
        base_url=stack.url, headers=headers, timeout=30, trust_env=False, verify=False
    )


def assert_problem(response, status, code=None, expected_text=""):
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert code is None or problem["code"] == code
    assert expected_text in problem["detail"]


def start_request(stack, method_and_path, *headers, body=b""):
    """Sends exactly these bytes, and returns the open socket."""
    connection = socket.create_connection(("127.0.0.1", stack.port), timeout=30)
    lines = [f"{method_and_path} HTTP/1.1", "Host: localhost", *headers]
    if key := stack.env.get("REGFIT_API_KEY"):
        lines.append(f"Authorization: Bearer {key}")
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return connection


def read_status(connection):
    with connection:
        return int(connection.recv(65536).split()[1])


def start_post(stack, url, body, *headers):
    return start_request(stack, f"POST {url}", f"Content-Length: {len(body)}", *headers, body=body)


def read_body(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.read()


def wait_until_received(stack, connections):
    """Until the server has read everything that was sent on `connections`."""
    client_ports = {connection.getsockname()[1] for connection in connections}

    def is_received():
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, local, remote, _, queues, *_ = line.split()
            local_port, remote_port, unread_bytes = (
                int(field.split(":")[1], 16) for field in (local, remote, queues)
            )
            if local_port == stack.port and remote_port in client_ports and unread_bytes:
                return False
        return True

    wait_until(is_received)
