"""`--listen` on the real command."""

from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from tests.support.faults import numbered
from tests.support.servers import free_port, wait_until


def get(port, path):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def test_health_fails_while_a_job_is_stuck(on_postgresql):
    stall = "SELECT pg_sleep(600) WHERE {name} = 'stuck.csv'"
    on_postgresql.jobs({"orders": {"folder": "inbox", "table": "orders", "after_sql": stall}}, stuck_after="1s")
    port = free_port()
    running = on_postgresql.start("--listen", port)
    on_postgresql.drop("a.csv", numbered(0, 3))
    running.wait_for("file.loaded")
    wait_until(lambda: get(port, "/healthz")[0] == 200)
    assert '"orders"} 3.0' in get(port, "/metrics")[1]
    on_postgresql.drop("stuck.csv", numbered(3, 3))
    wait_until(lambda: get(port, "/healthz")[0] == 503)
    assert "orders has been loading" in get(port, "/healthz")[1]
