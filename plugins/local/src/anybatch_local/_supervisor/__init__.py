"""The supervisor: one detached process for each queue, which starts its jobs and enforces their limits.

It has to start fast. So it imports neither `anybatch` nor `dataclasses`, and on Linux nothing from outside
the standard library.

    main, launcher              starting up and detaching
    server                      the socket and the event loop
    supervisor                  answers requests, and ties the rest together
    schedule                    which job waits and which starts next
    spawner, run, runs          starting jobs, and following them to their end
    lanes                       starting the jobs of a large array with no bash for each
    tracker                     which processes belong to a job, and what they use
    processes, linux, portable  the operating system's process table
    events, queue_store         what is kept on disk
"""
