"""The embedded message broker, which a site uses when it has no Redis.

It extends kombu's SQLite transport so that messages are delivered quickly and are deleted afterwards.
"""

from queue import Empty
from sqlite3 import Connection
from typing import Any

from filelock import FileLock
from kombu.transport import sqlalchemy
from sqlalchemy import event

PATIENCE_SECONDS = 0.1
HAS_MESSAGE = """
    SELECT 1 FROM kombu_message JOIN kombu_queue ON kombu_queue.id = queue_id
    WHERE name = ? AND visible LIMIT 1
"""


def _tune(connection: Connection, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    # A message only wakes a worker, so no work is lost if a power cut discards the last few.
    connection.execute("PRAGMA synchronous=NORMAL")


class Channel(sqlalchemy.Channel):
    def _engine_from_config(self) -> Any:
        engine = super()._engine_from_config()
        event.listen(engine, "connect", _tune)
        # The lock stops processes that start together from creating the tables at the same time.
        with FileLock(f"{engine.url.database}.lock"):
            sqlalchemy.metadata.create_all(engine)
        return engine

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # Check for a message with a cheap query first. An idle worker polls constantly, and kombu's own query
        # is slow to build and takes the write lock.
        with self.session.bind.connect() as connection:
            if not connection.exec_driver_sql(HAS_MESSAGE, (queue,)).all():
                raise Empty
        message = super()._get(queue)
        self.session.query(self.message_cls).filter_by(visible=False).delete()
        self.session.commit()
        return message

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        try:
            super()._put(queue, payload, **kwargs)
        finally:
            self.session.close()


class Transport(sqlalchemy.Transport):
    Channel = Channel
    polling_interval = 0.05

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> Any:
        # Keep the timeout short. Celery acknowledges messages only between calls to this method, and its
        # prefetch limit blocks new messages until it has done so.
        return super().drain_events(connection, min(timeout or PATIENCE_SECONDS, PATIENCE_SECONDS))
