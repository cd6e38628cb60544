-- From format 1 to 2: new names for columns, and new columns, tables and indexes. schema.sql describes them.

ALTER TABLE groups RENAME COLUMN "first" TO first_job;
ALTER TABLE groups RENAME COLUMN "open" TO open_jobs;
ALTER TABLE groups RENAME COLUMN "parents" TO parent_groups;
ALTER TABLE groups RENAME COLUMN "kept" TO needs_client;
ALTER TABLE groups RENAME COLUMN "fed" TO last_submit_at;
ALTER TABLE groups RENAME COLUMN "changed" TO last_end_at;

ALTER TABLE jobs RENAME COLUMN "grp" TO group_pk;
ALTER TABLE jobs RENAME COLUMN "idx" TO job_index;
ALTER TABLE jobs RENAME COLUMN "waits" TO open_parents;
ALTER TABLE jobs RENAME COLUMN "patient" TO held_for_parents;
ALTER TABLE jobs RENAME COLUMN "fate" TO forced_state;
ALTER TABLE jobs RENAME COLUMN "fate_reason" TO forced_reason;
ALTER TABLE jobs RENAME COLUMN "acted" TO forced_applied;
ALTER TABLE jobs RENAME COLUMN "batch" TO batch_pk;
ALTER TABLE jobs RENAME COLUMN "gone" TO left_queue_at;
ALTER TABLE jobs RENAME COLUMN "word" TO reported;
ALTER TABLE jobs RENAME COLUMN "info" TO verdict;
ALTER TABLE jobs RENAME COLUMN "seq" TO end_number;

ALTER TABLE attempts RENAME COLUMN "info" TO verdict;

ALTER TABLE batches RENAME COLUMN "grp" TO group_pk;
ALTER TABLE batches RENAME COLUMN "bell" TO event_log;
ALTER TABLE batches RENAME COLUMN "open" TO open_jobs;

ALTER TABLE elements RENAME COLUMN "batch" TO batch_pk;

ALTER TABLE cancels RENAME COLUMN "batch" TO batch_pk;

ALTER TABLE sites RENAME COLUMN "pace" TO query_budget;
ALTER TABLE sites RENAME COLUMN "urged" TO poll_requested_at;
ALTER TABLE sites RENAME COLUMN "trouble" TO outage_message;
ALTER TABLE sites RENAME COLUMN "failures" TO outage_count;
ALTER TABLE sites RENAME COLUMN "failed" TO outage_at;
ALTER TABLE sites RENAME COLUMN "sent" TO last_submit_at;
ALTER TABLE sites RENAME COLUMN "holdup" TO throttle_reason;
ALTER TABLE sites RENAME COLUMN "cap" TO queue_limit;
ALTER TABLE sites RENAME COLUMN "capped" TO queue_limit_at;

ALTER TABLE groups ADD COLUMN logged_batches INTEGER NOT NULL DEFAULT 0;
ALTER TABLE groups ADD COLUMN settings TEXT;
ALTER TABLE batches ADD COLUMN number INTEGER;
ALTER TABLE batches ADD COLUMN indices TEXT;
ALTER TABLE jobs ADD COLUMN shown INTEGER NOT NULL DEFAULT 1;
CREATE INDEX unsuccessful_jobs ON jobs (state) WHERE phase = 2 AND state <> 'succeeded';
CREATE INDEX unshown_jobs ON jobs (group_pk) WHERE NOT shown;
CREATE INDEX ended_groups ON groups (last_end_at, backend) WHERE open_jobs = 0;

CREATE TABLE given_up (
    job INTEGER PRIMARY KEY,
    batch_pk INTEGER NOT NULL,
    slot INTEGER NOT NULL
);

CREATE TABLE updates (
    job INTEGER PRIMARY KEY,
    spec TEXT NOT NULL,
    request TEXT NOT NULL
);

DROP INDEX jobs_out;
DROP INDEX fated_jobs;
CREATE INDEX submitted_jobs ON jobs (batch_pk, slot) WHERE phase = 1;
CREATE INDEX forced_jobs ON jobs (group_pk) WHERE forced_state IS NOT NULL AND forced_applied = 0;

CREATE TABLE hook_failures (
    site TEXT NOT NULL,
    hook TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    count INTEGER NOT NULL,
    last REAL NOT NULL,
    PRIMARY KEY (site, hook)
) WITHOUT ROWID;

CREATE TABLE closed_queues (
    site TEXT NOT NULL,
    settings TEXT NOT NULL,
    request TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,
    last REAL,
    PRIMARY KEY (site, settings, request)
) WITHOUT ROWID;

ALTER TABLE groups ADD COLUMN series INTEGER NOT NULL DEFAULT 0;
ALTER TABLE groups ADD COLUMN retry_changes TEXT;
ALTER TABLE groups ADD COLUMN receipts INTEGER NOT NULL DEFAULT 0;
-- The only jobs of format 1 that a later run builds on are those of `anybatch farm`.
UPDATE groups SET series = pk, receipts = coalesce(CAST(label AS TEXT) GLOB 'farm *', 0);
CREATE INDEX series_groups ON groups (series);
ALTER TABLE jobs ADD COLUMN shown_after INTEGER;
ALTER TABLE jobs ADD COLUMN tag BLOB;
ALTER TABLE jobs ADD COLUMN caption BLOB;
ALTER TABLE jobs ADD COLUMN hidden INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN latest_try INTEGER;
ALTER TABLE jobs ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;
CREATE INDEX shown_jobs ON jobs (shown_after) WHERE shown_after IS NOT NULL;
CREATE INDEX earlier_tries ON jobs (latest_try) WHERE latest_try IS NOT NULL;
CREATE INDEX set_aside_jobs ON jobs (group_pk) WHERE (latest_try IS NOT NULL OR dropped OR hidden);

CREATE TABLE receipts (
    job INTEGER PRIMARY KEY,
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
    files_from REAL,
    files_until REAL,
    latest_try INTEGER
);
CREATE INDEX labelled_receipts ON receipts (label);
CREATE INDEX replaced_receipts ON receipts (latest_try) WHERE latest_try IS NOT NULL;

ALTER TABLE groups ADD COLUMN workers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE groups ADD COLUMN workers_wanted TEXT;
ALTER TABLE groups ADD COLUMN worker_strikes INTEGER NOT NULL DEFAULT 0;
CREATE INDEX groups_with_workers ON groups (site) WHERE open_jobs > 0 AND workers > 0;
ALTER TABLE jobs ADD COLUMN worker INTEGER;
ALTER TABLE jobs ADD COLUMN worker_attempt INTEGER;
CREATE INDEX jobs_on_workers ON jobs (worker) WHERE worker IS NOT NULL AND phase = 1;
ALTER TABLE batches ADD COLUMN for_workers INTEGER NOT NULL DEFAULT 0;
