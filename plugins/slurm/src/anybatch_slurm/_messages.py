"""The texts of Slurm's error numbers, by what they mean for a client.

They are those of src/common/slurm_errno.c from 21.08 to the work on 26.11, and of the C library. A text
that is in none of these sets refuses a request for good.
"""

# The request may or may not have arrived.
NO_ANSWER = {
    "Unable to contact slurm controller (connect failure)",
    "Unable to contact slurm controller (send failure)",
    "Unable to contact slurm controller (receive failure)",
    "Unable to contact slurm controller (shutdown failure)",
    "Slurm backup controller in standby mode",
    "Controller is in standby mode, try a different controller",
    "Rate limit exceeded, please retry momentarily",
    "Rate limit exceeded, please retry later",
    "Socket timed out on send/recv operation",
    "Zero Bytes were transmitted or received",
    "Communication connection failure",
    "Communication shutdown failure",
    "Message send failure",
    "Message receive failure",
    "Unexpected message received",
    "Unexpected missing socket error",
    "Insane message length",
    "Header lengths are longer than data received",
    "Received zero length message",
    "Received message length < 0",
    "Failed to send entire message",
    "Failed to connect to authentication agent",
    "Cannot unpack credential",
    "Can't find an address, check slurm.conf",
    "Unable to process incoming file descriptor",
    "Unable to process outgoing file descriptor",
    "Unable to process incoming and outgoing file descriptors",
    "Read would block",
    "Write would block",
    "Connection rejected by handler",
    "Connection forced closed by quiesce timeout",
    "Connection timed out establishing",
    "Connection timed out writing",
    "Connection timed out reading",
    "Kernel reported delayed socket error after successful write(), client side likely closed",
    "Process is shutting down and closing all communications",
    "Unable to connect to database",
    "Database connection reference is invalid",
    "Operation now in progress",
    # The C library's
    "Bad file descriptor",
    "Broken pipe",
    "Connection refused",
    "Connection reset by peer",
    "Connection timed out",
    "Input/output error",
    "Interrupted system call",
    "Network is unreachable",
    "No route to host",
    "Software caused connection abort",
    "Transport endpoint is not connected",
}
NO_ERROR = {"No error", "Success"}

DENIED = "Access/permission denied"
NOT_LOGGED_IN = {
    "Protocol authentication error",
    "Invalid authentication credential",
    "Authentication credential invalid",
    "Authentication credential expired",
    "Failed to open authentication public key",
    "Rejecting authentication of user nobody or group nobody",
}
UNKNOWN_USER = {"Invalid user id", "Invalid group id"}
BROKEN_INSTALLATION = {
    "Incompatible versions of client and server code",
    "Slurm internal error, contact system administrator",
    "Plugin initialization failed",
    "Plugin has invalid format or unable to be loaded",
    "Plugin missing required symbol or function",
    "Incompatible plugin version",
    "Required plugin type not loaded or initalized",
    "Required plugin type not loaded or initialized",
    "Plugin file not found",
    "Plugin access denied",
    "Dlopen of plugin file failed",
    "Plugin init() callback failed",
    "Plugin name/type/version symbol missing",
    "TLS missing but required for connection",
    "Invalid or NULL Lua state pointer",
    "Lua script loading failed due to invalid syntax",
    "Requested Lua function not found",
}

# Refusals of a submission that will pass.
TABLE_FULL = {
    "Resource temporarily unavailable",
    "Unable to create job record, try again",
    "MaxJobCount limit reached",
}
CLOSED = {
    "Required partition not available (inactive or drain)",
    "Partition in DOWN state",
    "System submissions disabled",
    "Requested operation is presently disabled",
    "Required node not available (down, drained or reserved)",
    "Requested nodes are busy",
    "Required ports are in use",
    "Switch resources currently not available",
    "Licenses currently unavailable",
    "Max powered up nodes reached",
    "Requested reservation is in use",
    "Requested reservation not usable now",
    "Job can not start due to maintenance reservation.",
    "Requested account has breached requested QOS usage threshold",
    "Waiting for burst buffer",
    "I/O error writing script/environment to file",
}
BAD_ARRAY = "Invalid job array specification"
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
# Slurm names the limit on the line before POLICY. These are the ones that count jobs.
SUBMIT_LIMITS = {
    "AssocGrpSubmitJobsLimit",
    "AssocMaxSubmitJobLimit",
    "MaxSubmitJobsPerAccount",
    "QOSGrpSubmitJobsLimit",
    "QOSMaxSubmitJobPerUserLimit",
}

# Answers to a cancel or a change.
UNKNOWN_JOB = "Invalid job id specified"
TOO_LATE = {
    UNKNOWN_JOB,
    "Job has already finished",
    "Job/step already completing or completed",
    "Job is no longer pending execution",
}
NOT_NOW = {
    "Job can not be altered now, try again later",
    "Job update not available right now, the DB index is being set, try again in a bit",
    "Job locked by another sibling",
    "Resource temporarily unavailable",
}
