! The period of a pendulum for several amplitudes, as a map in Fortran.
!
!   gfortran $(pkg-config --variable=fortran_source cluster) pendulum.f90 \
!       $(pkg-config --libs cluster) -o pendulum
module physics
  use cluster
  implicit none
  real(c_double), parameter :: pi = acos(-1.0_c_double)

contains

  ! The item comes by reference. The result is relative to the period of a small swing.
  integer(c_int) function period(task, degrees, bytes) bind(c)
    type(c_ptr), value :: task
    real(c_double), intent(in) :: degrees
    integer(c_size_t), value :: bytes
    integer, parameter :: steps = 100000
    real(c_double), target :: mean
    real(c_double) :: k
    integer :: i

    print '(a, f5.1, 2a)', 'swinging ', degrees, ' on ', cluster_string(cluster_task_node(task))
    k = sin(degrees * pi / 360)
    mean = 0
    do i = 1, steps
      mean = mean + 1 / sqrt(1 - (k * sin((i - 0.5_c_double) * pi / (2 * steps)))**2) / steps
    end do
    period = cluster_set_result(task, c_loc(mean), bytes)
  end function
end module

program pendulum
  use physics
  implicit none
  real(c_double), target :: degrees(4) = [30, 60, 90, 120], periods(4)
  type(c_ptr) :: handle
  integer :: i

  call check(cluster_register('period' // c_null_char, c_funloc(period), c_null_ptr))
  call check(cluster_init(c_null_ptr, handle))
  call check(cluster_map(handle, 'period' // c_null_char, c_loc(degrees), &
                         size(degrees, kind=c_size_t), c_sizeof(degrees(1)), &
                         c_loc(periods), c_sizeof(periods(1)), c_null_ptr))
  call check(cluster_finalize(handle))
  do i = 1, size(degrees)
    print '(f5.1, a, f6.4)', degrees(i), ' degrees: ', periods(i)
  end do

contains

  subroutine check(code)
    integer(c_int), intent(in) :: code

    if (code == 0) return
    print '(2a)', 'pendulum: ', cluster_string(cluster_last_error())
    error stop
  end subroutine
end program
