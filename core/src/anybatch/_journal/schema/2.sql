-- Format 2 is format 1 with these additions.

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
    profile TEXT NOT NULL,            -- empty for none
    request TEXT NOT NULL,
    reason TEXT NOT NULL,
    count INTEGER NOT NULL,           -- times in a row
    last REAL,                        -- NULL once it may be offered again
    PRIMARY KEY (site, profile, request)
) WITHOUT ROWID;
