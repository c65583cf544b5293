import uuid

import pytest

from monitor.config.connections import RedisSettings
from monitor.inbox.store.redis import RedisInboxStore
from monitor.inbox.store.sqlite import SqliteInboxStore
from tests.inbox.support import Office


@pytest.fixture(params=["sqlite", "redis"])
def open_store(request, tmp_path):
    """Each call connects to the same store, as another worker or a restart would."""
    if request.param == "sqlite":
        return lambda: SqliteInboxStore(tmp_path / "inbox.db")
    if cluster := request.param == "cluster":
        url = request.getfixturevalue("redis_cluster").url
    else:
        url = request.getfixturevalue(f"{request.param}_url")
    settings = RedisSettings(url=url, prefix=uuid.uuid4().hex, cluster=cluster)
    return lambda: RedisInboxStore(settings)


@pytest.fixture
def office(open_store):
    """Makes the test's one `Office`, and checks its store's books afterwards."""
    made = []
    yield lambda **settings: made.append(Office(open_store, **settings)) or made[0]
    for each in made:
        try:
            each.check_books()
        finally:
            each.close()
