"""One connection to each server. A write's value follows from its number."""

from __future__ import annotations

import hashlib
import importlib
from typing import NamedTuple

USER = "secmig"


class Login(NamedTuple):
    address: str
    password: str
    timeout_s: float


def value(number: int) -> str:
    return hashlib.sha256(str(number).encode()).hexdigest()


class RedisConnection:
    def __init__(self, login: Login) -> None:
        redis = importlib.import_module("redis")
        # Any retry would hide a dropped connection.
        once = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
        self._server = redis.Redis(
            login.address,
            username=USER,
            password=login.password,
            socket_timeout=login.timeout_s,
            retry=once,
            single_connection_client=True,
            decode_responses=True,
        )

    def read(self, row: int) -> bool:
        return bool(self._server.get(f"row:{row}"))

    def write(self, number: int) -> bool:
        return bool(self._server.hset("writes", number, value(number)))

    def writes(self) -> dict[int, str]:
        return {int(number): text for number, text in self._server.hscan_iter("writes", count=999)}


class PostgresConnection:
    def __init__(self, login: Login) -> None:
        connection = importlib.import_module("psycopg2").connect(
            host=login.address,
            dbname="postgres",
            user=USER,
            password=login.password,
            connect_timeout=round(login.timeout_s),
            tcp_user_timeout=round(1000 * login.timeout_s),
            options=f"-c statement_timeout={login.timeout_s:.0f}s",
            sslmode="disable",
        )
        connection.autocommit = True
        self._cursor = connection.cursor()

    def read(self, row: int) -> bool:
        self._cursor.execute("SELECT body FROM rows WHERE id = %s", [row])
        return bool(self._cursor.fetchone())

    def write(self, number: int) -> bool:
        self._cursor.execute("INSERT INTO writes VALUES (%s, %s)", [number, value(number)])
        return bool(self._cursor.rowcount)

    def writes(self) -> dict[int, str]:
        self._cursor.execute("SELECT id, body FROM writes")
        return dict(self._cursor.fetchall())


SERVERS: dict[str, type[RedisConnection] | type[PostgresConnection]] = {
    "redis": RedisConnection,
    "postgres": PostgresConnection,
}
