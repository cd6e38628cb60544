"""The configuration that the tests use on Grid Engine."""

TEMPLATES = {
    "cpus": "-pe smp {cpus}",
    "memory": "-l h_vmem={mb_per_cpu}M",
    "time": "-l h_rt={seconds}",
    "queue": "-q {queue}",
    "account": "-P {account}",
}
