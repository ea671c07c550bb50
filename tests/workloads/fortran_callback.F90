! Freeing a communicator frees another from its callback, and meets the other ranks there.
program fortran_callback
  use mpi
  external on_delete
  integer outer, inner, key, error
  integer(MPI_ADDRESS_KIND) :: value, extra = 0
  call mpi_init(error)
  call mpi_comm_dup(MPI_COMM_WORLD, outer, error)
  call mpi_comm_dup(MPI_COMM_WORLD, inner, error)
  call mpi_comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, key, extra, error)
  value = inner
  call mpi_comm_set_attr(outer, key, value, error)
  call mpi_comm_free(outer, error)
  call mpi_finalize(error)
end

subroutine on_delete(communicator, key, value, extra, error)
  use mpi
  integer communicator, key, error, inner
  integer(MPI_ADDRESS_KIND) value, extra
  inner = int(value)
  call mpi_barrier(inner, error)
  call mpi_comm_free(inner, error)
end
