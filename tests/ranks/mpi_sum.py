"""An MPI program: every rank prints its number, the size of its world, and the sum of all their numbers.

`python mpi_sum.py openmpi|mpich [RANK]`. That rank exits with 7 while the others wait for it in the sum.
It calls the library through ctypes, so it needs no compiler and no headers.
"""

import ctypes
import os
import sys

if sys.argv[1] == "openmpi":  # its handles are the addresses of objects
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    names = ("ompi_mpi_comm_world", "ompi_mpi_int", "ompi_mpi_op_sum")
    world, integer, add = (ctypes.byref(ctypes.c_char.in_dll(mpi, name)) for name in names)
else:  # MPICH's are constants of its ABI
    mpi = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    world, integer, add = 0x44000000, 0x4C000405, 0x58000003

rank, size, total = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
mpi.MPI_Comm_size(world, ctypes.byref(size))
mpi.MPI_Barrier(world)  # or another rank could still be in MPI_Init, and fail there first
if sys.argv[2:] == [str(rank.value)]:
    os._exit(7)
mpi.MPI_Allreduce(ctypes.byref(rank), ctypes.byref(total), 1, integer, add, world)
told = f"{os.environ['ANYBATCH_RANK']}/{os.environ['ANYBATCH_RANKS']}"
node = os.environ.get("SLURMD_NODENAME", "here")
os.write(1, f"{rank.value}/{size.value} {told} {total.value} {node}\n".encode())
mpi.MPI_Finalize()
