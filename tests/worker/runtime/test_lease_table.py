import os

from regfit_core.store.leases import Lease
from regfit_worker.runtime.lease_table import LeaseTable


def test_a_process_that_has_started_another_job_is_not_killed():
    table, earlier = LeaseTable(), Lease("earlier", "a")
    with table.register_process():
        table.set_lease(earlier)
    assert not table.kill_process(os.getpid(), earlier)
    with table.register_process():
        table.set_lease(Lease("next", "b"))
        assert not table.kill_process(os.getpid(), earlier)


def test_a_process_that_is_claiming_a_job_is_not_killed_as_idle():
    table = LeaseTable()
    with table.register_process():
        assert not table.kill_process(os.getpid(), None)
