! Uses each kind of argument that differs in Fortran, on 4 ranks, and writes "function bytes" lines
! to calls.RANK. With -DMODULE it has `use mpi` in the place of mpif.h, and with -DF08 `use mpi_f08`.
program fortran_calls
#ifdef F08
  use mpi_f08
  implicit none
#elif defined(MODULE)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
#ifdef F08
  type(MPI_Comm) :: comm, other
  type(MPI_Message) :: message
  type(MPI_Request) :: request, requests(4)
  type(MPI_Status) :: status, statuses(4)
  type(MPI_Datatype) :: types(4)
  type(MPI_File) :: file
  type(MPI_Win) :: window
#define SOURCE_OF(n) statuses(n)%MPI_SOURCE
#else
  integer :: comm, other, message, request, requests(4), types(4), file, window
  integer :: status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 4)
#define SOURCE_OF(n) statuses(MPI_SOURCE, n)
#endif
  integer :: e, rank, next, previous, n, index, done, provided
  integer :: out(400), in(400), indices(4), ones(4), places(4), uneven(4)
  logical :: found
  character(len=16) :: name

  call mpi_init_thread(MPI_THREAD_SINGLE, provided, e)
  call mpi_comm_rank(MPI_COMM_WORLD, rank, e)
  write(name, '(a, i0)') 'calls.', rank
  open(10, file=name)
  call note('MPI_Init_thread', 0)
  out = 1; in = 1; ones = 1; types = MPI_INTEGER; places = [0, 40, 80, 120]; uneven = [1, 2, 3, 4]

  ! In this communicator the ranks run backwards.
  call mpi_comm_split(MPI_COMM_WORLD, 0, -rank, other, e); call note('MPI_Comm_split', 0)
  call mpi_comm_idup(other, comm, request, e); call note('MPI_Comm_idup', 0)
  call mpi_wait(request, MPI_STATUS_IGNORE, e); call note('MPI_Wait', 0)
  call mpi_comm_free(other, e); call note('MPI_Comm_free', 0)
  next = mod(4 - rank, 4); previous = mod(6 - rank, 4)

  call mpi_sendrecv(out, 3, MPI_INTEGER, next, 1, in, 9, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, &
                    comm, MPI_STATUS_IGNORE, e); call note('MPI_Sendrecv', 12)
  call mpi_send(out, 3, MPI_INTEGER, MPI_PROC_NULL, 1, comm, e); call note('MPI_Send', 0)

  call exchange
  call mpi_waitall(4, requests, MPI_STATUSES_IGNORE, e); call note('MPI_Waitall', 0)
  call exchange
  call mpi_waitall(4, requests, statuses, e); call note('MPI_Waitall', 0)
  if (SOURCE_OF(2) /= previous) stop 1
  call exchange
  do n = 1, 4
    call mpi_waitany(4, requests, index, status, e); call note('MPI_Waitany', 0)
  end do
  call exchange
  n = 0
  do while (n < 4)
    call mpi_testsome(4, requests, done, indices, MPI_STATUSES_IGNORE, e); call note('MPI_Testsome', 0)
    n = n + done
  end do

  call mpi_send_init(out, 5, MPI_INTEGER, next, 3, comm, request, e); call note('MPI_Send_init', 0)
  call mpi_start(request, e); call note('MPI_Start', 20)
  call mpi_mprobe(MPI_ANY_SOURCE, 3, comm, message, MPI_STATUS_IGNORE, e); call note('MPI_Mprobe', 0)
  call mpi_mrecv(in, 9, MPI_INTEGER, message, status, e); call note('MPI_Mrecv', 0)
  found = .false.
  do while (.not. found)
    call mpi_test(request, found, MPI_STATUS_IGNORE, e); call note('MPI_Test', 0)
  end do
  call mpi_request_free(request, e); call note('MPI_Request_free', 0)

  call mpi_bcast(in, 5, MPI_REAL8, 0, comm, e); call note('MPI_Bcast', merge(40, 0, rank == 3))
  call mpi_allgather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, in, 2, MPI_INTEGER, comm, e)
  call note('MPI_Allgather', 8)
  call mpi_reduce_scatter(out, in, uneven, MPI_INTEGER, MPI_SUM, comm, e)
  call note('MPI_Reduce_scatter', 40)
  call mpi_alltoallw(out, ones, places, types, in, ones, places, types, comm, e)
  call note('MPI_Alltoallw', 16)

  call mpi_file_open(comm, 'written.bin', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, e)
  call note('MPI_File_open', 0)
  call mpi_file_write_at_all(file, int(8 * rank, MPI_OFFSET_KIND), out, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call note('MPI_File_write_at_all', 8)
  call mpi_file_close(file, e); call note('MPI_File_close', 0)
  call mpi_win_create(in, 400_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, comm, window, e); call note('MPI_Win_create', 0)
  call mpi_win_fence(0, window, e); call note('MPI_Win_fence', 0)
  call mpi_put(out, 3, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 3, MPI_INTEGER, window, e); call note('MPI_Put', 12)
  call mpi_win_fence(0, window, e); call note('MPI_Win_fence', 0)
  call mpi_win_free(window, e); call note('MPI_Win_free', 0)
#ifdef F08
  call mpi_barrier(comm); call note('MPI_Barrier', 0)
#ifdef LARGE
  call mpi_bcast(in, 7_MPI_COUNT_KIND, MPI_INTEGER, 0, comm); call note('MPI_Bcast', merge(28, 0, rank == 3))
#endif
#endif
  call mpi_finalize(e); call note('MPI_Finalize', 0)

contains

  subroutine note(function, bytes)
    character(len=*) :: function
    integer :: bytes
    if (e /= MPI_SUCCESS) stop 1
    write(10, '(a, 1x, i0)') function, bytes
  end subroutine

  subroutine exchange
    integer :: m
    do m = 1, 2
      call mpi_irecv(in(100 * m:), 9, MPI_INTEGER, MPI_ANY_SOURCE, 2, comm, requests(m), e)
      call note('MPI_Irecv', 0)
      call mpi_isend(out, m, MPI_INTEGER, next, 2, comm, requests(m + 2), e)
      call note('MPI_Isend', 4 * m)
    end do
  end subroutine
end program
