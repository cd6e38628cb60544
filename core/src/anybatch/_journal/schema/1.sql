-- Format 1. Times are seconds since the epoch. Text that users chose is JSON, or bytes in a BLOB.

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
    first INTEGER NOT NULL,           -- its jobs are the `size` rows from this one
    size INTEGER NOT NULL,
    numbered INTEGER NOT NULL,        -- whether its jobs' ids have an index
    open INTEGER NOT NULL,            -- jobs that have not ended
    pack INTEGER,
    max_running INTEGER,
    parents TEXT NOT NULL,            -- a JSON list of the groups that it waits for
    kept INTEGER NOT NULL,            -- whether a job that is out may need a client again
    fed REAL,                         -- its last submission
    changed REAL NOT NULL             -- its last end
);
CREATE INDEX open_groups ON groups (site) WHERE open > 0;
CREATE INDEX labelled_groups ON groups (label) WHERE label IS NOT NULL;

CREATE TABLE jobs (
    pk INTEGER PRIMARY KEY AUTOINCREMENT,
    grp INTEGER NOT NULL,
    idx INTEGER NOT NULL,
    name BLOB NOT NULL,
    key BLOB,
    spec TEXT NOT NULL,               -- its fields, without the values of env
    env INTEGER,                      -- which entry of the spool's environment.json has those
    request TEXT,                     -- what this attempt asks for; NULL for a barrier
    phase INTEGER NOT NULL DEFAULT 0, -- 0 not sent, 1 out, 2 ended
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT,
    waits INTEGER NOT NULL DEFAULT 0, -- parents that have not ended
    patient INTEGER NOT NULL DEFAULT 0, -- the client waits for those, not the scheduler
    fate TEXT,                        -- the state that it is to end in without running on
    fate_reason TEXT,
    acted INTEGER NOT NULL DEFAULT 0, -- on that fate
    attempt INTEGER NOT NULL DEFAULT 1,
    batch INTEGER,
    slot INTEGER,
    native_id TEXT,
    started REAL,
    host TEXT,
    doubtful INTEGER NOT NULL DEFAULT 0, -- its record waits for the scheduler's word
    gone REAL,                        -- when the scheduler stopped listing it as live
    word TEXT,                        -- the scheduler's ExitInfo
    info TEXT,                        -- the verdict
    accounted INTEGER NOT NULL DEFAULT 0,
    seq INTEGER                       -- the order of ends
);
CREATE UNIQUE INDEX job_ids ON jobs (grp, idx);
CREATE INDEX unsent_jobs ON jobs (grp, waits > 0, patient * (waits > 0)) WHERE phase = 0;
CREATE INDEX jobs_out ON jobs (batch, slot) WHERE phase = 1;
CREATE INDEX fated_jobs ON jobs (grp) WHERE fate IS NOT NULL AND acted = 0;
CREATE INDEX job_ends ON jobs (seq) WHERE seq IS NOT NULL;

-- Attempts before a job's last one.
CREATE TABLE attempts (
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    native_id TEXT,
    request TEXT NOT NULL,
    info TEXT NOT NULL,
    PRIMARY KEY (job, number)
) WITHOUT ROWID;

-- Only to parents that were open when the child came.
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
    grp INTEGER NOT NULL,
    name TEXT NOT NULL,
    request TEXT NOT NULL,
    slots INTEGER NOT NULL,
    pack INTEGER NOT NULL,            -- 0 if its jobs are not packed
    throttle INTEGER,
    ordered INTEGER NOT NULL,         -- it waits for other batches
    bell BLOB,                        -- NULL where no file system is shared
    submitted REAL NOT NULL,
    unanswered INTEGER NOT NULL DEFAULT 1,
    open INTEGER NOT NULL             -- jobs that are out in it
);
CREATE INDEX group_batches ON batches (grp);
CREATE INDEX open_batches ON batches (grp) WHERE open > 0;
CREATE INDEX unanswered_batches ON batches (grp) WHERE unanswered;

CREATE TABLE elements (
    batch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    native_id TEXT NOT NULL,
    PRIMARY KEY (batch, number)
) WITHOUT ROWID;

-- Elements that the scheduler has yet to be told to cancel.
CREATE TABLE cancels (
    batch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (batch, number)
) WITHOUT ROWID;

-- What a user's clients share about a scheduler.
CREATE TABLE sites (
    site TEXT PRIMARY KEY,
    pace TEXT,
    urged REAL,                       -- since when a verdict waits for a query that pace does not know of
    trouble TEXT,                     -- why the last call got no answer
    failures INTEGER NOT NULL DEFAULT 0,
    failed REAL NOT NULL DEFAULT 0,
    sent REAL NOT NULL DEFAULT 0,     -- the last submission, where there is a submit_rate
    holdup TEXT,                      -- the limit that jobs last waited for
    cap INTEGER,                      -- elements that the scheduler took before it said "full"
    capped REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE counters (ends INTEGER NOT NULL);
INSERT INTO counters VALUES (0);
