c     Shaped like Nek5000: fixed-form Fortran with mpif.h, a gather-scatter
c     library in C that calls MPI too, and one hot kernel. Run on 4 ranks.
c     With any argument, rank 1 aborts after its last step.
      program nek
      implicit none
      include 'mpif.h'
      integer ierr, nid, comm, istep
      real*8 rho, u(100)

      call mpi_init(ierr)
      call mpi_comm_dup(mpi_comm_world, comm, ierr)
      call mpi_comm_rank(comm, nid, ierr)
      call gs_setup(comm)
      u = nid
      do istep = 1, 30
         call range_push
         call axhelm
         call gs_op(u, 100)
         rho = 1
         call mpi_allreduce(mpi_in_place, rho, 1, mpi_real8, mpi_sum,
     $                      comm, ierr)
         call device_wait
         call range_pop
      enddo
      if (nid .eq. 1 .and. iargc() .gt. 0) then
         call mpi_abort(comm, 9, ierr)
      endif
      call mpi_barrier(comm, ierr)
      if (nid .eq. 0) write(6, '(a, f4.1)') 'rho', rho
      call mpi_finalize(ierr)
      end
