"""The facade over all repositories."""

from regfit_core.settings import Settings
from regfit_core.storage.files import open_file_storage
from regfit_core.store.blobs import RedisBlobStorage
from regfit_core.store.broker import create_celery_app
from regfit_core.store.connection import Connection
from regfit_core.store.datasets import DatasetRepository
from regfit_core.store.health import Statistics, check_store, read_statistics
from regfit_core.store.jobs import JobRepository
from regfit_core.store.leases import LeaseRepository
from regfit_core.store.models import ModelRepository
from regfit_core.store.registry import NameRegistry
from regfit_core.store.repository import Backends
from regfit_core.store.space.quota import Quota
from regfit_core.store.space.reclamation import SpaceReclaimer


class Store:
    """Create one per process and share it between threads. It connects on first use.

    While Redis is dead or frozen, any call raises StoreUnavailable within 2 s. A call that adds
    data raises StoreFull beyond the quota, the memory or the disk; deletions always work.
    """

    def __init__(self, settings: Settings) -> None:
        self.limits = settings.limits
        self._allow_volatile_redis = settings.allow_volatile_redis
        self.connection = Connection(settings.redis_url)
        self.publisher = create_celery_app(settings.redis_url, set_as_current=False)
        files = open_file_storage(settings.storage_url) if settings.storage_url else None
        quota = Quota(self.connection, settings, files.directory if files else None)
        self.backends = Backends(RedisBlobStorage(self.connection), files, quota)
        self.reclaimer = SpaceReclaimer(self.connection, files, settings.redis_disk_path)
        dependencies = self.connection, self.backends, settings.limits
        self.jobs = JobRepository(*dependencies, self.publisher)
        self.leases = LeaseRepository(*dependencies, settings.job_retention_days)
        self.models = ModelRepository(*dependencies)
        self.names = NameRegistry(*dependencies)
        self.datasets = DatasetRepository(*dependencies)

    def check(self) -> None:
        """Raises StartupError for a newer format, an old Redis or a wrong password.

        A process may continue after StoreUnavailable, since every script checks the format too.
        """
        if self.backends.files:
            self.backends.files.check()
        check_store(self.connection, self._allow_volatile_redis)

    def read_statistics(self) -> Statistics:
        """One cheap round trip, so it also serves as a ping."""
        return read_statistics(self.connection)

    def close(self) -> None:
        self.reclaimer.stop()
        self.publisher.pool.force_close_all()
        self.connection.close()
