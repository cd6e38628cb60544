-- The current format. A change here needs the same change in migrations/, and a field in rows.py.
-- Times are seconds since the epoch. Text that users chose is JSON, or bytes in a BLOB.

-- One call of submit or submit_many.
CREATE TABLE groups (
    pk INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    backend TEXT NOT NULL,
    profile TEXT,
    site TEXT NOT NULL,               -- BACKEND:SITE, or BACKEND:?HOST until the scheduler has answered
    spool BLOB NOT NULL,
    label BLOB,
    created REAL NOT NULL,
    first_job INTEGER NOT NULL,       -- its jobs are the `size` rows from this one
    size INTEGER NOT NULL,
    numbered INTEGER NOT NULL,        -- whether its jobs' ids have an index
    open_jobs INTEGER NOT NULL,       -- those that have not ended
    pack INTEGER,
    max_running INTEGER,
    parent_groups TEXT NOT NULL,      -- a JSON list of the groups that it waits for
    needs_client INTEGER NOT NULL,    -- whether a submitted job may need a client again, as for a retry
    last_submit_at REAL,
    last_end_at REAL NOT NULL,        -- `created` until a job ends
    logged_batches INTEGER NOT NULL DEFAULT 0, -- the entries of its log in the spool that are known here
    settings TEXT,                    -- names the spool's file with what it was submitted under; NULL from format 1
    series INTEGER NOT NULL DEFAULT 0, -- the first of the groups that belong together: see tries.py
    retry_changes TEXT,               -- if `retry` made it, a JSON list of the fields that retries have changed
    receipts INTEGER NOT NULL DEFAULT 0, -- whether its jobs leave receipts when they are cleaned away
    workers INTEGER NOT NULL DEFAULT 0, -- the rows after its jobs' that are its workers. open_jobs counts them
    workers_wanted TEXT,              -- how they were asked for, as JSON
    worker_strikes INTEGER NOT NULL DEFAULT 0 -- ends of workers since a job last came to its own end
);
CREATE INDEX series_groups ON groups (series);
CREATE INDEX open_groups ON groups (site) WHERE open_jobs > 0;
CREATE INDEX groups_with_workers ON groups (site) WHERE open_jobs > 0 AND workers > 0;
CREATE INDEX ended_groups ON groups (last_end_at, backend) WHERE open_jobs = 0;
CREATE INDEX labelled_groups ON groups (label) WHERE label IS NOT NULL;

-- Only transitions.py changes these rows.
CREATE TABLE jobs (
    pk INTEGER PRIMARY KEY AUTOINCREMENT,
    group_pk INTEGER NOT NULL,
    job_index INTEGER NOT NULL,
    name BLOB NOT NULL,
    key BLOB,
    spec TEXT NOT NULL,               -- its fields, without the values of env
    env INTEGER,                      -- which entry of the spool's environment.json has those
    request TEXT,                     -- what this attempt asks for; NULL for a barrier
    phase INTEGER NOT NULL DEFAULT 0, -- 0 unsent, 1 submitted, 2 ended
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT,
    open_parents INTEGER NOT NULL DEFAULT 0,
    held_for_parents INTEGER NOT NULL DEFAULT 0, -- the client waits for those, not the scheduler
    forced_state TEXT,                -- the state that it is to end in without running on
    forced_reason TEXT,
    forced_applied INTEGER NOT NULL DEFAULT 0,   -- whether a client has done what it can about that
    attempt INTEGER NOT NULL DEFAULT 1,
    batch_pk INTEGER,
    slot INTEGER,
    native_id TEXT,
    started REAL,
    host TEXT,
    doubtful INTEGER NOT NULL DEFAULT 0, -- its record needs the scheduler's report
    left_queue_at REAL,               -- when the scheduler stopped listing it as live
    reported TEXT,                    -- the scheduler's ExitInfo
    verdict TEXT,                     -- ours
    accounted INTEGER NOT NULL DEFAULT 0, -- whether the verdict has accounting's figures
    end_number INTEGER,               -- the order of ends
    shown INTEGER NOT NULL DEFAULT 1, -- 0 for an end that is no success, until somebody has been told of it
    shown_after INTEGER,              -- the latest group at that moment
    tag BLOB,                         -- these three are its Caption
    caption BLOB,
    hidden INTEGER NOT NULL DEFAULT 0,
    latest_try INTEGER,               -- the last of the jobs that have replaced it, one after the other
    dropped INTEGER NOT NULL DEFAULT 0, -- it is no longer part of its series' work
    worker INTEGER,                   -- the worker that it was seen running on
    worker_attempt INTEGER
);
CREATE UNIQUE INDEX job_ids ON jobs (group_pk, job_index);
CREATE INDEX unsent_jobs ON jobs (group_pk, open_parents > 0, held_for_parents * (open_parents > 0)) WHERE phase = 0;
CREATE INDEX submitted_jobs ON jobs (batch_pk, slot) WHERE phase = 1;
CREATE INDEX forced_jobs ON jobs (group_pk) WHERE forced_state IS NOT NULL AND forced_applied = 0;
CREATE INDEX unsuccessful_jobs ON jobs (state) WHERE phase = 2 AND state <> 'succeeded';
CREATE INDEX unshown_jobs ON jobs (group_pk) WHERE NOT shown;
CREATE INDEX shown_jobs ON jobs (shown_after) WHERE shown_after IS NOT NULL;
CREATE INDEX earlier_tries ON jobs (latest_try) WHERE latest_try IS NOT NULL;
CREATE INDEX set_aside_jobs ON jobs (group_pk) WHERE (latest_try IS NOT NULL OR dropped OR hidden);
CREATE INDEX jobs_on_workers ON jobs (worker) WHERE worker IS NOT NULL AND phase = 1;
CREATE INDEX job_ends ON jobs (end_number) WHERE end_number IS NOT NULL;

-- What stays of a job that was cleaned away. Most columns are those of its row, or of its group's.
CREATE TABLE receipts (
    job INTEGER PRIMARY KEY,          -- the key that it had
    label BLOB NOT NULL,
    id TEXT NOT NULL,
    name BLOB NOT NULL,
    tag BLOB,
    key BLOB,
    submitted REAL NOT NULL,
    attempts INTEGER NOT NULL,
    native_id TEXT,
    verdict TEXT NOT NULL,
    retry_changes TEXT,
    files_from REAL,                  -- its start and its end, by the clock of the spool's files
    files_until REAL,
    latest_try INTEGER
);
CREATE INDEX labelled_receipts ON receipts (label);
CREATE INDEX replaced_receipts ON receipts (latest_try) WHERE latest_try IS NOT NULL;

-- Attempts before a job's last one.
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    native_id TEXT,
    request TEXT NOT NULL,
    verdict TEXT NOT NULL,
    PRIMARY KEY (job, number)
) WITHOUT ROWID;

-- Open jobs whose attempt before this one was given up without an end in its record, and may yet succeed.
CREATE TABLE given_up (
    job INTEGER PRIMARY KEY,
    batch_pk INTEGER NOT NULL,
    slot INTEGER NOT NULL
);

-- What jobs were before an update that the scheduler has yet to accept. Its refusal brings that back.
CREATE TABLE updates (
    job INTEGER PRIMARY KEY,
    spec TEXT NOT NULL,
    request TEXT NOT NULL
);

-- Dependencies, only on parents that were open when the child came.
CREATE TABLE edges (
    parent INTEGER NOT NULL,
    child INTEGER NOT NULL,
    strict INTEGER NOT NULL,          -- 1 for after, 0 for after_any
    PRIMARY KEY (parent, child)
) WITHOUT ROWID;
CREATE INDEX parents ON edges (child);

-- One submission, written before it is made. Slot N is a job of element N / pack.
CREATE TABLE batches (
    pk INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL UNIQUE,
    group_pk INTEGER NOT NULL,
    name TEXT NOT NULL,
    request TEXT NOT NULL,
    slots INTEGER NOT NULL,
    pack INTEGER NOT NULL,            -- 0 if its jobs are not packed
    throttle INTEGER,
    ordered INTEGER NOT NULL,         -- it waits for other batches
    event_log BLOB,                   -- NULL where no file system is shared
    submitted REAL NOT NULL,
    unanswered INTEGER NOT NULL DEFAULT 1,
    open_jobs INTEGER NOT NULL,       -- jobs that are still submitted in it
    number INTEGER,                   -- its entry in its group's log; NULL from format 1
    indices TEXT,                     -- a JSON list of ranges, if its elements have the user's own indices
    for_workers INTEGER NOT NULL DEFAULT 0 -- no scheduler has it: its group's workers take its jobs
);
CREATE INDEX group_batches ON batches (group_pk);
CREATE INDEX open_batches ON batches (group_pk) WHERE open_jobs > 0;
CREATE INDEX unanswered_batches ON batches (group_pk) WHERE unanswered;

-- The scheduler's jobs.
CREATE TABLE elements (
    batch_pk INTEGER NOT NULL,
    number INTEGER NOT NULL,
    native_id TEXT NOT NULL,
    PRIMARY KEY (batch_pk, number)
) WITHOUT ROWID;

-- Elements that the scheduler has yet to be told to cancel.
CREATE TABLE cancels (
    batch_pk INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (batch_pk, number)
) WITHOUT ROWID;

-- What a user's clients share about a scheduler.
CREATE TABLE sites (
    site TEXT PRIMARY KEY,
    query_budget TEXT,                -- a JSON list of the fields of rate_limit.Bucket
    poll_requested_at REAL,           -- since when a verdict waits for a query that the budget does not know of
    outage_message TEXT,              -- why the last call got no answer
    outage_count INTEGER NOT NULL DEFAULT 0, -- calls in a row
    outage_at REAL NOT NULL DEFAULT 0,
    last_submit_at REAL NOT NULL DEFAULT 0,
    throttle_reason TEXT,             -- the limit that jobs last waited for
    queue_limit INTEGER,              -- elements that the scheduler took before it said "full"
    queue_limit_at REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE counters (ends INTEGER NOT NULL);
INSERT INTO counters VALUES (0);

-- A hook whose last calls failed, other than in an outage.
CREATE TABLE hook_failures (
    site TEXT NOT NULL,
    hook TEXT NOT NULL,
    kind TEXT NOT NULL,               -- 'unreadable' or 'denied'
    message TEXT NOT NULL,
    count INTEGER NOT NULL,           -- calls in a row
    last REAL NOT NULL,
    PRIMARY KEY (site, hook)
) WITHOUT ROWID;

-- A request that the scheduler turned down for now.
CREATE TABLE closed_queues (
    site TEXT NOT NULL,
    settings TEXT NOT NULL,           -- or the profile of a group that has none, or empty
    request TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,           -- times in a row
    last REAL,                        -- NULL once it may be offered again
    PRIMARY KEY (site, settings, request)
) WITHOUT ROWID;
