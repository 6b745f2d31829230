"""The store's format: its keys and constants. The Lua scripts use the same names.

A change that an earlier release would misread needs a new FORMAT.
"""

from enum import StrEnum

FORMAT = 3
# The format of a store while `regfit restore` writes it.
RESTORING_FORMAT = 1_000_000

# With Redis's own header, a chunk fits in one 1 MiB allocation.
CHUNK_BYTES = 2**20 - 64

DURATION_BUCKETS_S = (0.005, 0.02, 0.1, 0.5, 2, 10, 60, 300, 1800)

# The type, and the queue, of a job stored without one. Any other queue appends ":<its name>" to
# PENDING and TASKS.
DEFAULT_JOB_TYPE = "fit"


class Key(StrEnum):
    """A key that ends in a colon is a prefix for an id, a validated name or a digest."""

    FORMAT = "regfit:format"
    SEQUENCE = "regfit:sequence"  # a counter that orders jobs, models and datasets
    STORED_BYTES = "regfit:stored-bytes"  # what counts against the quota
    TOTALS = "regfit:totals"  # hash of counters, for metrics
    WORKERS = "regfit:workers"  # worker -> time of its last heartbeat
    FAULTY_WORKERS = "regfit:workers:faulty"  # set of those with a frozen or no pool process
    TASKS = "regfit:tasks"  # Celery's queue

    JOB = "regfit:job:"  # hash
    JOB_END = "regfit:job-end:"  # a short-lived stream that wakes a job's waiters
    JOBS = "regfit:jobs"  # id -> sequence
    QUEUES = "regfit:queues"  # set of the queues used so far, except the default
    PENDING = "regfit:pending"  # id -> sequence
    LEASES = "regfit:leases"  # id of a running job -> time its lease expires
    ENDED = "regfit:ended"  # id -> time it ended
    OUTBOX = "regfit:outbox"  # id of an ended job -> time its callback is due
    IDEMPOTENCY = "regfit:idempotency:"  # the job's id

    MODEL = "regfit:model:"  # hash; its blob is the plot data, then the covariance root
    MODELS = "regfit:models"  # id -> sequence
    NAMES = "regfit:names"  # name -> sequence of its last publication
    VERSIONS = "regfit:versions:"  # id -> version
    ALIASES = "regfit:aliases:"  # hash of alias, and "latest", -> id
    LAST_VERSIONS = "regfit:last-versions"  # hash of name -> version; it outlives the models
    CHANGES = "regfit:changes"  # stream of the latest changes to names, and deletions of models
    SUBSCRIBERS = "regfit:subscribers"  # API process -> position in CHANGES that it has applied
    SUBSCRIBER_LEASES = "regfit:subscriber-leases"  # API process -> "renewed_at expires_at" in ms

    DATASET = "regfit:dataset:"  # hash; its blob is the concatenated columns
    DATASETS = "regfit:datasets"  # id -> sequence
    TEMPORARY = "regfit:temporary"  # id of a dataset -> time it expires

    CHUNK = "regfit:chunk:"  # followed by "<id of the blob's record>:<index>"
    UPLOADS = "regfit:uploads"  # id of a blob being written -> time its lease expires
    UPLOAD_SIZES = "regfit:upload-sizes"  # hash of the same ids -> bytes, and "<id>:file" -> file

    STORAGE = "regfit:storage"  # hash: `file_bytes`, a part of STORED_BYTES; `has_deletions`
    GARBAGE = "regfit:garbage"  # name of a file without a record -> time to delete it
    BACKUPS = "regfit:backups"  # id of a running backup -> time its lease expires
    RETAINED = "regfit:retained"  # hash of the ids of blobs deleted during a backup -> bytes
